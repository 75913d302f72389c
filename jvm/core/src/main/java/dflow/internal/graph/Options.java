package dflow.internal.graph;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import dflow.internal.backend.Tensor;
import dflow.internal.file.Json;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.DoublePredicate;
import java.util.function.Predicate;

/** The options that each kind of node has, and the values that Python's functions give them. */
final class Options {
  private static final String ACTIVATIONS =
      "relu leaky_relu elu gelu silu tanh sigmoid hard_sigmoid softplus softmax log_softmax";
  private static final String DIRECTIONS = "forward backward both sum";

  private final Node node;
  private final Set<String> seen = new HashSet<>();

  private Options(Node node) {
    this.node = node;
  }

  /** Refuses an unknown kind, and an option that is missing, unknown or out of range. */
  static void check(Node node) {
    Options options = new Options(node);
    options.checkKind();
    node.require(options.seen.equals(node.options().keySet()), "has an unknown option");
  }

  private void checkKind() {
    switch (node.kind()) {
      case "sequence", "vector" -> count("width");
      case "tokens", "category" ->
          option("vocabulary", json -> isCount(json) || isDistinctTexts(json));
      case "lstm" -> stack().optional("projection", Options::isCount).flag("peephole");
      case "gru" -> stack().choice("reset", "after before");
      case "rnn" ->
          stack()
              .choice("activation", "tanh relu sigmoid")
              .number("alpha", value -> value == 0 || value > 0 && is("activation", "relu"));
      case "scan" ->
          option("state", Options::isState)
              .choice("direction", DIRECTIONS)
              .flag("initial")
              .option("step", JsonElement::isJsonObject);
      case "conv1d" ->
          activated()
              .count("kernel")
              .count("stride")
              .option("dilation", json -> isCount(json, Tensor.MAX_SIZE / node.count("kernel")))
              .choice("padding", "causal same valid");
      case "dense" -> activated();
      case "embedding" -> count("width").rate("word_dropout");
      case "dropout" -> rate("rate");
      case "layer_norm" -> number("epsilon", value -> (float) value > 0);
      case "activation" ->
          choice("kind", ACTIVATIONS)
              .onlyIf(is("kind", "leaky_relu elu"), "alpha", json -> isNumber(json, any -> true));
      case "affine" -> option("scale", Options::isConstants).option("shift", Options::isConstants);
      case "columns" ->
          option("start", json -> Json.isWhole(json, 0, Tensor.MAX_SIZE)).count("stop");
      case "labels", "outputs" -> option("names", Options::isDistinctTexts);
      case "pool" -> choice("kind", "mean max sum first last");
      case "word_feature" ->
          choice("kind", "lower prefix suffix case shape")
              .onlyIf(is("kind", "prefix suffix"), "size", Options::isCount)
              .option("vocabulary", Options::isDistinctTexts);
      case "repeat", "unflatten" -> count("steps");
      case "abbreviate", "reverse", "concat", "add", "subtract", "multiply" -> {}
      default -> node.require(false, "is of the unknown kind '" + node.kind() + "'. Upgrade dflow");
    }
  }

  private Options stack() {
    return count("width")
        .option("layers", json -> isCount(json, Cells.MAX_LAYERS))
        .rate("dropout")
        .choice("direction", DIRECTIONS);
  }

  private Options activated() {
    return count("width").optional("activation", json -> isChoice(json, ACTIVATIONS));
  }

  private Options option(String name, Predicate<JsonElement> test) {
    node.require(node.options().has(name), "has no option '" + name + "'");
    node.require(
        test.test(node.options().get(name)), "has a '" + name + "' of the wrong type or range");
    seen.add(name);
    return this;
  }

  private Options optional(String name, Predicate<JsonElement> test) {
    return option(name, test.or(JsonElement::isJsonNull));
  }

  /** An option that is null unless it applies. */
  private Options onlyIf(boolean applies, String name, Predicate<JsonElement> test) {
    return option(name, applies ? test : JsonElement::isJsonNull);
  }

  private Options count(String name) {
    return option(name, Options::isCount);
  }

  private Options number(String name, DoublePredicate test) {
    return option(name, json -> isNumber(json, test));
  }

  private Options rate(String name) {
    return number(name, value -> value >= 0 && (float) value < 1);
  }

  private Options flag(String name) {
    return option(name, json -> json instanceof JsonPrimitive value && value.isBoolean());
  }

  private Options choice(String name, String choices) {
    return option(name, json -> isChoice(json, choices));
  }

  private boolean is(String name, String choices) {
    return isChoice(node.options().get(name), choices);
  }

  private static boolean isChoice(JsonElement json, String choices) {
    return Json.isText(json) && List.of(choices.split(" ")).contains(json.getAsString());
  }

  private static boolean isCount(JsonElement json) {
    return isCount(json, Tensor.MAX_SIZE);
  }

  private static boolean isCount(JsonElement json, int most) {
    return Json.isWhole(json, 1, most);
  }

  private static boolean isNumber(JsonElement json, DoublePredicate test) {
    return Json.isNumber(json)
        && Math.abs(json.getAsDouble()) < 3e38
        && test.test(json.getAsDouble());
  }

  private static boolean isConstants(JsonElement json) {
    return Json.isList(json, item -> Json.isNumber(item) && Float.isFinite(item.getAsFloat()));
  }

  private static boolean isDistinctTexts(JsonElement json) {
    Set<String> texts = new HashSet<>();
    return Json.isList(json, item -> Json.isText(item) && texts.add(item.getAsString()))
        && !texts.isEmpty();
  }

  private static boolean isState(JsonElement json) {
    return json instanceof JsonObject state
        && !state.isEmpty()
        && Json.isObject(state, Options::isCount)
        && state.keySet().stream().allMatch(key -> key.matches("[A-Za-z_]\\w*"));
  }
}
