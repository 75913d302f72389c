package dflow.internal.graph;

import dflow.ShapeException;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Formula.Operation;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;

/** The nodes that merge several others. */
final class Joins {
  private Joins() {}

  static Layer concat(Node node, List<Shape> inputs) {
    BitSet backward = new BitSet();
    int width = 0;
    for (Shape input : inputs) {
      int start = width;
      input.backward().stream().forEach(column -> backward.set(start + column));
      width = Math.addExact(width, input.width());
    }
    return join(node, shape(inputs, width).withBackward(backward), Movement::concat);
  }

  static Layer arithmetic(Node node, List<Shape> inputs, Arithmetic operation) {
    int width = inputs.stream().mapToInt(Shape::width).max().orElseThrow();
    for (Shape input : inputs) {
      node.require(input.width() == width || input.width() == 1, "joins unequal widths");
    }
    Layer layer =
        join(
            node,
            shape(inputs, width),
            (tape, parts) -> {
              Value result = parts.get(0);
              for (Value part : parts.subList(1, parts.size())) {
                result = Calculation.combine(tape, operation, result, part);
              }
              return result;
            });
    Operation fused = Operation.valueOf(operation.name());
    Layer.Pointwise formula =
        (algebra, operand) -> {
          int result = operand.applyAsInt(0, 0);
          for (int index = 1; index < inputs.size(); index++) {
            result = algebra.combine(fused, result, operand.applyAsInt(index, 0));
          }
          return result;
        };
    boolean broadcasts = inputs.stream().anyMatch(input -> input.width() < width);
    return broadcasts ? layer : layer.fusingAs(formula);
  }

  private static Shape shape(List<Shape> inputs, int width) {
    return Shape.numbers(inputs.stream().anyMatch(Shape::sequence), width);
  }

  private static Layer join(Node node, Shape shape, BiFunction<Tape, List<Value>, Value> merge) {
    return new Layer(
        shape,
        (pass, arguments) -> {
          Packing packing = commonPacking(node, pass.shard().first(), arguments);
          List<Value> parts = new ArrayList<>();
          for (Signal x : arguments) {
            boolean spread = packing != null && x.packing() == null;
            parts.add(spread ? TimeLayers.spread(pass.tape(), x.value(), packing) : x.value());
          }
          return Signal.numbers(merge.apply(pass.tape(), parts), packing);
        });
  }

  private static Packing commonPacking(Node node, int firstRow, List<Signal> arguments) {
    Packing common = null;
    for (Signal x : arguments) {
      if (common == null) {
        common = x.packing();
      } else if (x.packing() != null && x.packing() != common) {
        int row = Arrays.mismatch(common.lengths(), x.packing().lengths());
        if (row >= 0) {
          throw new ShapeException(
              "Layer '%s' joins sequences of equal lengths, but row %d has lengths %d and %d.",
              node.name(), firstRow + row, common.lengths()[row], x.packing().lengths()[row]);
        }
      }
    }
    return common;
  }
}
