package dflow.internal.dnnl;

import com.sun.jna.Function;
import com.sun.jna.Native;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

/** C functions that the preset has no binding for, in the libraries that it has loaded. */
final class Functions {
  private Functions() {}

  /** Lets JNA unpack itself while oneDNN loads, since each takes a good part of a second. */
  static void loadInBackground() {
    Thread loader =
        new Thread(
            () -> {
              try {
                Native.isProtected();
              } catch (LinkageError error) {
                // The first real use meets the same failure, and reports it.
              }
            },
            "dflow-loader");
    loader.setDaemon(true);
    loader.start();
  }

  /** The function, or null if there is none. */
  static Function find(String name) {
    Pointer address = Loader.addressof(name);
    return address == null
        ? null
        : Function.getFunction(new com.sun.jna.Pointer(address.address()));
  }
}
