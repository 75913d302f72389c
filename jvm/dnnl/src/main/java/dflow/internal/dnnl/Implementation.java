package dflow.internal.dnnl;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.dnnl.Argument;
import dflow.dnnl.Attributes;
import dflow.dnnl.DataType;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.PrimitiveDescriptor;
import dflow.dnnl.RnnDescriptor;
import dflow.internal.cpu.Handles;
import java.util.Collections;
import java.util.EnumMap;
import java.util.Map;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/** What oneDNN answered to a request. The native descriptor is made again for each primitive. */
record Implementation(
    ScopeEngine engine,
    RnnRequest request,
    Attributes attributes,
    String implementation,
    Map<Argument, MemoryDescriptor> layouts)
    implements PrimitiveDescriptor {

  /** The implementation after {@code skipped} better ones, or null if there is none. */
  static Implementation find(
      ScopeEngine engine, RnnDescriptor operation, Attributes attributes, int skipped) {
    // Plain weights keep an AUGRU from brgemm, which is wrong past its first block of rows.
    boolean plain = operation.tensors().containsKey(Argument.ATTENTION);
    Implementation found = ask(engine, new RnnRequest(operation, skipped, plain), attributes);
    // An opaque layout is no value: it cannot be compared, checked or sent to another process.
    return found != null && found.layouts.containsValue(null)
        ? ask(engine, new RnnRequest(operation, skipped, true), attributes)
        : found;
  }

  private static Implementation ask(ScopeEngine engine, RnnRequest request, Attributes attributes) {
    dnnl_primitive_desc described = new dnnl_primitive_desc();
    try (Handles handles = new Handles();
        Descriptors make = new Descriptors()) {
      dnnl_primitive_attr settings = handles.attributes(Formats.mathMode(attributes));
      int status = request.describe(described, engine.backend().engine(), settings, make);
      if (status == dnnl.dnnl_last_impl_reached) {
        return null;
      } else if (status == dnnl.dnnl_unimplemented || status == dnnl.dnnl_invalid_arguments) {
        throw refusal(engine, request, status);
      }
      handles.own(status, request, () -> dnnl.dnnl_primitive_desc_destroy(described));
      checkBlocks(request, Primitive.implementationOf(described));
      Map<Argument, MemoryDescriptor> layouts = new EnumMap<>(Argument.class);
      request
          .operation()
          .tensors()
          .forEach(
              (argument, asked) ->
                  layouts.put(
                      argument,
                      asked.isAny()
                          ? Formats.name(query(described, argument), request.usual(argument))
                          : asked));
      if (request.training()) {
        layouts.put(Argument.WORKSPACE, bytes(query(described, Argument.WORKSPACE)));
      }
      if (attributes.scratchpad() == Attributes.Scratchpad.USER) {
        layouts.put(Argument.SCRATCHPAD, bytes(query(described, Argument.SCRATCHPAD)));
      }
      String name = request.replaced() ? AugruBackward.NAME : Primitive.implementationOf(described);
      return new Implementation(
          engine, request, attributes, name, Collections.unmodifiableMap(layouts));
    }
  }

  /** Other kernels than brgemm may accept blocked weights, and then read them as plain ones. */
  private static void checkBlocks(RnnRequest request, String name) {
    request
        .tensors()
        .forEach(
            (argument, tensor) -> {
              boolean weights = RnnRequest.isMatrix(argument) && name.startsWith("brgemm");
              boolean attends = request.tensors().containsKey(Argument.ATTENTION);
              if (Formats.isBlocked(tensor) && (!weights || attends)) {
                throw new ShapeException(
                    "oneDNN's %s cannot take %s in a blocked format, got %s. Give it the format"
                        + " 'any'.",
                    name, argument, tensor);
              }
            });
  }

  private static DflowException refusal(ScopeEngine engine, RnnRequest request, int status) {
    boolean narrow =
        request.operation().tensors().get(Argument.WEIGHTS_LAYER).type() == DataType.BFLOAT16;
    return new DflowException(
        ("oneDNN refused %s: %s on this CPU (%s). %sFormat 'any' lets oneDNN choose"
                + " layouts that it has, and ONEDNN_VERBOSE=all prints its reason.")
            .formatted(
                request,
                status == dnnl.dnnl_unimplemented ? "not implemented" : "invalid layouts",
                engine.backend().describe(),
                narrow
                    ? "bfloat16 needs AVX-512 or AVX2-VNNI-2, and no projection: use float32. "
                    : ""));
  }

  private static dnnl_memory_desc query(dnnl_primitive_desc described, Argument argument) {
    return dnnl.dnnl_primitive_desc_query_md(
        described, dnnl.dnnl_query_exec_arg_md, RnnRequest.id(argument));
  }

  /** At least one byte, so that the argument always exists. */
  private static MemoryDescriptor bytes(dnnl_memory_desc room) {
    long size = room == null ? 0 : dnnl.dnnl_memory_desc_get_size(room);
    return MemoryDescriptor.of(DataType.UINT8, "a", Math.max(size, 1));
  }

  @Override
  public ScopePrimitive primitive() {
    return engine.primitive(request, attributes, layouts);
  }

  @Override
  public String toString() {
    return implementation + " " + layouts;
  }
}
