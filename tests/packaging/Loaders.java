import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;

/** Runs the sensors example in class loaders that share nothing, as a cluster runs its jobs. */
public final class Loaders {
  private Loaders() {}

  /** Takes the class path. One job runs alone, and then two run at once. */
  public static void main(String[] entries) throws Exception {
    URL[] urls = new URL[entries.length];
    for (int at = 0; at < urls.length; at++) {
      urls[at] = Path.of(entries[at]).toUri().toURL();
    }
    List<URLClassLoader> loaders = new ArrayList<>();
    start(urls, loaders).get();
    for (FutureTask<Object> job : List.of(start(urls, loaders), start(urls, loaders))) {
      job.get();
    }
    for (URLClassLoader loader : loaders) {
      loader.close();
    }
  }

  private static FutureTask<Object> start(URL[] urls, List<URLClassLoader> loaders)
      throws ClassNotFoundException {
    URLClassLoader loader = new URLClassLoader(urls, ClassLoader.getPlatformClassLoader());
    loaders.add(loader);
    Class<?> program = loader.loadClass("sensors.Monitor");
    Object[] arguments = {new String[0]};
    FutureTask<Object> job =
        new FutureTask<>(
            () -> {
              program.getMethod("main", String[].class).invoke(null, arguments);
              // The example needs no oneDNN, though a job that trains may.
              Method load = loader.loadClass("dflow.internal.cpu.OneDnn").getDeclaredMethod("load");
              load.setAccessible(true);
              return load.invoke(null);
            });
    new Thread(job).start();
    return job;
  }
}
