package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_SCRATCHPAD;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_create;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_destroy;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_set_data_handle;
import static org.bytedeco.dnnl.global.dnnl.dnnl_out_of_memory;
import static org.bytedeco.dnnl.global.dnnl.dnnl_primitive_create;
import static org.bytedeco.dnnl.global.dnnl.dnnl_primitive_desc_destroy;
import static org.bytedeco.dnnl.global.dnnl.dnnl_primitive_desc_query;
import static org.bytedeco.dnnl.global.dnnl.dnnl_primitive_desc_query_md;
import static org.bytedeco.dnnl.global.dnnl.dnnl_primitive_destroy;
import static org.bytedeco.dnnl.global.dnnl.dnnl_primitive_execute;
import static org.bytedeco.dnnl.global.dnnl.dnnl_query_exec_arg_md;
import static org.bytedeco.dnnl.global.dnnl.dnnl_query_impl_info_str;
import static org.bytedeco.dnnl.global.dnnl.dnnl_success;

import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Handles;
import java.util.Arrays;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_exec_arg_t;
import org.bytedeco.dnnl.dnnl_memory;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.dnnl_stream;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;

/** A oneDNN primitive with a memory object for each argument, to be aimed at tensors and run. */
final class Primitive implements AutoCloseable {
  private static final int ARGUMENT_BYTES = Pointer.sizeof(dnnl_exec_arg_t.class);

  private final Recipe recipe;
  private final dnnl_engine engine;
  private final Handles handles = new Handles();
  private final dnnl_primitive_desc descriptor = new dnnl_primitive_desc();
  private final dnnl_primitive primitive = new dnnl_primitive();
  private final NativeMemory.Address pointer = new NativeMemory.Address();

  /** The recipe's arguments, then the scratchpad. */
  private final int[] ids;

  private final dnnl_memory[] memories;
  private final int[] sizes;
  private dnnl_exec_arg_t table;
  private int tableSize;

  Primitive(Recipe recipe, dnnl_engine engine, dnnl_primitive_attr attributes) {
    this.recipe = recipe;
    this.engine = engine;
    ids = Arrays.copyOf(recipe.arguments(), recipe.arguments().length + 1);
    ids[ids.length - 1] = DNNL_ARG_SCRATCHPAD;
    memories = new dnnl_memory[ids.length];
    sizes = new int[ids.length];
    try (Descriptors make = new Descriptors()) {
      handles.own(
          recipe.describe(descriptor, engine, attributes, make),
          recipe,
          () -> dnnl_primitive_desc_destroy(descriptor));
      handles.own(
          dnnl_primitive_create(primitive, descriptor),
          recipe,
          () -> dnnl_primitive_destroy(primitive));
      Pointer room = Pointer.malloc((long) ids.length * ARGUMENT_BYTES);
      handles.own(
          room == null ? dnnl_out_of_memory : dnnl_success, recipe, () -> Pointer.free(room));
      table = new dnnl_exec_arg_t(room);
      bind();
    } catch (RuntimeException | Error failure) {
      close();
      throw failure;
    }
  }

  /** Makes the memory objects. */
  private void bind() {
    for (int position = 0; position < ids.length; position++) {
      dnnl_memory_desc shape = query(position);
      sizes[position] = shape == null ? 0 : Layouts.sizeOf(shape);
      if (sizes[position] > 0) {
        dnnl_memory memory = new dnnl_memory();
        handles.own(
            dnnl_memory_create(memory, shape, engine, null),
            recipe,
            () -> dnnl_memory_destroy(memory));
        memories[position] = memory;
        table.position(tableSize++).arg(ids[position]).memory(memory);
      }
    }
    table.position(0);
  }

  /** How many floats an argument takes; 0 if the primitive has no such argument. */
  int size(int position) {
    return sizes[position];
  }

  int scratchpadSize() {
    return sizes[ids.length - 1];
  }

  /** oneDNN's name for the code that a descriptor would run. */
  static String implementationOf(dnnl_primitive_desc descriptor) {
    try (PointerPointer<BytePointer> answer = new PointerPointer<>(1)) {
      Handles.check(
          dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, answer),
          "an implementation's name");
      return answer.getString(0);
    }
  }

  /** Runs to completion, as a CPU stream does. An argument that does not exist may be null. */
  void execute(dnnl_stream stream, Tensor scratchpad, Tensor... tensors) {
    for (int position = 0; position < ids.length; position++) {
      if (memories[position] != null) {
        Tensor tensor = position < ids.length - 1 ? tensors[position] : scratchpad;
        if (tensor.size() < sizes[position] && tensor.size() < Layouts.extentOf(query(position))) {
          throw new IllegalArgumentException(
              "Argument " + position + " is too small for " + recipe);
        }
        Handles.check(
            dnnl_memory_set_data_handle(memories[position], pointer.at(tensor.address())), recipe);
      }
    }
    Handles.check(dnnl_primitive_execute(primitive, stream, tableSize, table), recipe);
  }

  private dnnl_memory_desc query(int position) {
    return dnnl_primitive_desc_query_md(descriptor, dnnl_query_exec_arg_md, ids[position]);
  }

  @Override
  public void close() {
    handles.close();
  }
}
