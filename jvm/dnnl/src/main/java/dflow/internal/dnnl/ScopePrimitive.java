package dflow.internal.dnnl;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.dnnl.Argument;
import dflow.dnnl.Attributes;
import dflow.dnnl.Memory;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.RnnForward;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Handles;
import dflow.internal.engine.Resource;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_stream;

/** A caller's primitive, which checks every argument before oneDNN sees it. */
final class ScopePrimitive extends Resource implements dflow.dnnl.Primitive {
  private final ScopeEngine engine;
  private final Recipe recipe;

  private final Map<Argument, MemoryDescriptor> layouts;

  /** What oneDNN gets in addition to the caller's memory, or in its place. */
  private final Map<Argument, Tensor> own = new EnumMap<>(Argument.class);

  private final Handles handles = new Handles();
  private final Arena arena;
  private dnnl_stream stream;
  private Primitive primitive;

  ScopePrimitive(ScopeEngine engine, Recipe recipe, Map<Argument, MemoryDescriptor> layouts) {
    super("This primitive is closed, or its scope is. Make it again.");
    this.engine = engine;
    this.recipe = recipe;
    this.layouts = layouts;
    arena = new Arena(engine.backend());
  }

  void create(Attributes attributes) {
    dnnl_engine cpu = engine.backend().engine();
    stream = handles.stream(cpu);
    primitive = new Primitive(recipe, cpu, handles.attributes(Formats.mathMode(attributes)));
    if (!layouts.containsKey(Argument.SCRATCHPAD) && primitive.scratchpadSize() > 0) {
      own.put(Argument.SCRATCHPAD, arena.allocate(1, primitive.scratchpadSize()));
    }
    if (recipe instanceof RnnRequest request) {
      List<Argument> names = request.names();
      for (Argument argument : names) {
        boolean copied = argument == Argument.SRC_LAYER && request.copiesInput();
        if (copied || !layouts.containsKey(argument)) {
          own.put(argument, arena.allocate(1, primitive.size(names.indexOf(argument))));
          engine.backend().clear(own.get(argument));
        }
      }
    }
  }

  @Override
  public void execute(Map<Argument, Memory> arguments) {
    Map<Argument, Memory> given = Required.arguments(arguments);
    Required.exactly("This call", layouts.keySet(), given.keySet());
    Map<Argument, ScopeMemory> memories = new EnumMap<>(Argument.class);
    engine.run(
        () ->
            whileOpen(
                () -> {
                  given.forEach((name, memory) -> memories.put(name, checked(name, memory)));
                  checkOverlap(memories);
                  ScopeMemory.holding(List.copyOf(memories.values()), () -> run(memories));
                  return null;
                }));
  }

  private ScopeMemory checked(Argument argument, Memory given) {
    if (!(given instanceof ScopeMemory memory)) {
      throw new DflowException(
          argument + " must be memory that an Engine made, got " + given + ".");
    }
    if (!memory.engine.equals(engine)) {
      memory.whileOpen(() -> null);
      throw new DflowException(
          argument + " belongs to another scope. Read it, and write it to memory of this one.");
    }
    if (!Formats.alike(layouts.get(argument), memory.descriptor())) {
      throw new ShapeException(
          "%s must be %s, got %s. Make it from the primitive's layout, and fill it by a reorder.",
          argument, layouts.get(argument), memory.descriptor());
    }
    return memory;
  }

  private void checkOverlap(Map<Argument, ScopeMemory> memories) {
    for (Argument written : memories.keySet()) {
      for (Argument other : memories.keySet()) {
        if (other != written && memories.get(other) == memories.get(written) && writes(written)) {
          throw new DflowException(
              "%s is written, so it cannot also be %s. Give each its own memory."
                  .formatted(written, other));
        }
      }
    }
  }

  private boolean writes(Argument argument) {
    return argument == Argument.SCRATCHPAD
        || (recipe instanceof RnnRequest request
            ? request.writes(argument)
            : argument == Argument.DST);
  }

  private synchronized void run(Map<Argument, ScopeMemory> memories) {
    ScopeMemory workspace = memories.get(Argument.WORKSPACE);
    if (recipe instanceof RnnRequest request && request.backward()) {
      checkWorkspace(workspace.workspaceOf, request.forward());
    }
    memories.forEach(
        (argument, memory) -> {
          if (writes(argument)) {
            memory.workspaceOf = null;
          }
        });
    if (recipe instanceof RnnRequest request && request.replaced()) {
      new AugruBackward(memories, request.forward().cell() == RnnForward.Cell.LBR_AUGRU).run();
    } else {
      launch(memories);
    }
    if (recipe instanceof RnnRequest request && request.training() && !request.backward()) {
      workspace.workspaceOf = request.forward();
    } else if (recipe instanceof ReorderRequest copy && Formats.alike(copy.from(), copy.to())) {
      memories.get(Argument.DST).workspaceOf = memories.get(Argument.SRC).workspaceOf;
    }
  }

  private void launch(Map<Argument, ScopeMemory> memories) {
    if (recipe instanceof RnnRequest request && request.copiesInput()) {
      memories
          .get(Argument.SRC_LAYER)
          .copyTo(request.usual(Argument.SRC_LAYER), own.get(Argument.SRC_LAYER));
    }
    // A recipe lists its arguments in the order of their enum.
    Map<Argument, Tensor> tensors = new EnumMap<>(own);
    memories.forEach((argument, memory) -> tensors.putIfAbsent(argument, memory.tensor()));
    Tensor scratchpad = tensors.remove(Argument.SCRATCHPAD);
    primitive.execute(stream, scratchpad, tensors.values().toArray(Tensor[]::new));
  }

  private static void checkWorkspace(RnnForward filledBy, RnnForward hint) {
    if (filledBy == null) {
      throw new DflowException(
          "workspace holds no forward pass: a backward pass uses it up. Run the forward pass first,"
              + " or keep a copy made by a reorder.");
    }
    if (!filledBy.equals(hint)) {
      throw new DflowException(
          ("workspace must come from the hint, %s, but was filled by %s. Describe the backward"
                  + " pass from the forward pass that ran.")
              .formatted(hint, filledBy));
    }
  }

  @Override
  protected void release() {
    arena.close();
    if (primitive != null) {
      primitive.close();
    }
    handles.close();
  }
}
