package dflow.internal.graph;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Formula.Operation;
import dflow.internal.backend.Mask;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.List;
import java.util.function.BiFunction;

/** The layers that treat each step, or each vector, by itself. */
final class StepLayers {
  private StepLayers() {}

  static Layer dense(Node node, Shape input, Declarations declarations) {
    int width = node.count("width");
    int weight = declarations.parameter(node, "weight", List.of(width, input.width()));
    int bias = declarations.parameter(node, "bias", List.of(width));
    return linear(input, new Product(weight, bias, 0, width, 1), declarations);
  }

  static Layer linear(Shape input, Product product, Declarations declarations) {
    int position = declarations.product(product);
    return each(
        Shape.numbers(input.sequence(), product.outputs()),
        (pass, x) -> pass.linear(position).apply(x));
  }

  static Layer activation(Node node, Shape input) {
    float alpha = node.has("alpha") ? node.number("alpha") : 0f;
    return activation(input, new Activation(node.choice("kind", Activation.Kind.class), alpha));
  }

  static Layer activation(Shape input, Activation activation) {
    BiFunction<Tape, Value, Value> function = Calculation.activation(activation, input.width());
    Layer layer = each(input, (pass, x) -> function.apply(pass.tape(), x));
    return activation.spansRow()
        ? layer
        : layer.fusingAs(
            (algebra, operand) -> algebra.activate(activation, operand.applyAsInt(0, 0)));
  }

  static Layer embedding(Node node, Shape input, Declarations declarations) {
    int width = node.count("width");
    int table = declarations.parameter(node, "weight", List.of(input.width(), width));
    float rate = node.rate("word_dropout");
    return new Layer(
        Shape.numbers(input.sequence(), width),
        (pass, arguments) -> {
          Signal x = arguments.get(0);
          int[] ids = x.ids();
          Mask mask = pass.mask(node.name(), rate, x.packing());
          if (mask != null) {
            ids = ids.clone();
            for (int token = 0; token < ids.length; token++) {
              ids[token] = mask.keeps(token, 0) ? ids[token] : 0;
            }
          }
          return x.with(Movement.gather(pass.tape(), pass.parameter(table), ids));
        });
  }

  static Layer layerNorm(Node node, Shape input, Declarations declarations) {
    int weight = declarations.parameter(node, "weight", List.of(input.width()));
    int bias = declarations.parameter(node, "bias", List.of(input.width()));
    float epsilon = node.number("epsilon");
    return each(
        Shape.numbers(input.sequence(), input.width()),
        (pass, x) -> {
          Value normal = Calculation.normalize(pass.tape(), x, epsilon);
          return scaleAndShift(pass.tape(), normal, pass.parameter(weight), pass.parameter(bias));
        });
  }

  static Layer affine(Node node, Shape input) {
    float[] scale = node.numbers("scale");
    float[] shift = node.numbers("shift");
    for (float[] constants : List.of(scale, shift)) {
      node.require(
          constants.length == 1 || constants.length == input.width(),
          "has constants of another width");
    }
    Layer layer =
        each(
            input,
            (pass, x) ->
                scaleAndShift(
                    pass.tape(),
                    x,
                    Movement.constant(pass.tape(), scale.length, scale),
                    Movement.constant(pass.tape(), shift.length, shift)));
    Layer.Pointwise formula =
        (algebra, operand) -> {
          int x = operand.applyAsInt(0, 0);
          int scaled = algebra.combine(Operation.MULTIPLY, x, algebra.constant(scale[0]));
          return algebra.combine(Operation.ADD, scaled, algebra.constant(shift[0]));
        };
    return scale.length == 1 && shift.length == 1 ? layer.fusingAs(formula) : layer;
  }

  static Layer columns(Node node, Shape input) {
    int start = node.get("start").getAsInt();
    int stop = node.count("stop");
    node.require(0 <= start && start < stop && stop <= input.width(), "asks for absent columns");
    return columns(input, start, stop);
  }

  static Layer columns(Shape input, int start, int stop) {
    Shape shape = Shape.numbers(input.sequence(), stop - start);
    return each(
            shape.withBackward(input.backward().get(start, stop)),
            (pass, x) -> Movement.columns(pass.tape(), x, start, stop - start))
        .fusingAs((algebra, operand) -> operand.applyAsInt(0, start));
  }

  static Layer dropout(Node node, Shape input) {
    float rate = node.rate("rate");
    return new Layer(input, (pass, arguments) -> pass.dropout(node.name(), rate, arguments.get(0)));
  }

  static Layer labels(Node node, Shape input) {
    node.require(node.texts("names").size() == input.width(), "needs one name for each column");
    return each(Shape.numbers(input.sequence(), input.width()), (pass, x) -> x);
  }

  private static Value scaleAndShift(Tape tape, Value x, Value scale, Value shift) {
    Value scaled = Calculation.combine(tape, Arithmetic.MULTIPLY, x, scale);
    return Calculation.combine(tape, Arithmetic.ADD, scaled, shift);
  }

  private static Layer each(Shape shape, BiFunction<Pass, Value, Value> function) {
    return new Layer(
        shape,
        (pass, arguments) -> arguments.get(0).with(function.apply(pass, arguments.get(0).value())));
  }
}
