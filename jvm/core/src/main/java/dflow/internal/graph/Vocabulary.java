package dflow.internal.graph;

import java.util.HashMap;
import java.util.Map;
import java.util.function.UnaryOperator;

/** The ids of strings, or of a feature of them. Python's words.py has the same rules. */
final class Vocabulary {
  private enum Feature {
    LOWER,
    PREFIX,
    SUFFIX,
    CASE,
    SHAPE
  }

  private final Map<String, Integer> ids = new HashMap<>();
  private final UnaryOperator<String> feature;

  /** The most characters of a word that get an id each, or 0 if the word gets one. */
  private final int characters;

  private Vocabulary(Node node, UnaryOperator<String> feature) {
    this.feature = feature;
    characters = node.kind().equals("characters") ? node.count("size") : 0;
    for (String word : node.texts("vocabulary")) {
      node.require(ids.put(word, ids.size() + 1) == null, "lists '" + word + "' twice");
    }
  }

  static Vocabulary ofWords(Node input) {
    return new Vocabulary(input, word -> word);
  }

  static Vocabulary ofFeature(Node node) {
    if (node.kind().equals("characters")) {
      return ofWords(node);
    }
    Feature kind = node.choice("kind", Feature.class);
    int size = kind == Feature.PREFIX || kind == Feature.SUFFIX ? node.count("size") : 0;
    return new Vocabulary(
        node,
        word ->
            switch (kind) {
              case LOWER -> text(lower(word), 0, Integer.MAX_VALUE);
              case PREFIX -> text(lower(word), 0, size);
              case SUFFIX -> text(lower(word), word.codePointCount(0, word.length()) - size, size);
              case CASE -> letterCase(shape(word));
              case SHAPE -> shape(word);
            });
  }

  /** A word's id, which is 0 if it is unknown. */
  int id(String word) {
    return ids.getOrDefault(feature.apply(word), 0);
  }

  /** Whether it gives an id for each character. */
  boolean spells() {
    return characters > 0;
  }

  /** How many ids a word has. */
  int columns() {
    return Math.max(1, characters);
  }

  /** Writes a word's ids. Characters are padded with -1, and a long word loses its middle. */
  void write(String word, int[] into, int at) {
    if (!spells()) {
      into[at] = id(word);
      return;
    }
    int[] points = word.codePoints().toArray();
    int lost = Math.max(0, points.length - characters);
    for (int place = 0; place < characters; place++) {
      int source = place < (characters + 1) / 2 ? place : place + lost;
      into[at + place] = source < points.length ? id(Character.toString(points[source])) : -1;
    }
  }

  /** The number of different ids. */
  int width() {
    return ids.size() + 1;
  }

  /** Character by character, so that neither the locale nor the neighbours matter. */
  private static int[] lower(String word) {
    return word.codePoints().map(Character::toLowerCase).toArray();
  }

  private static String text(int[] characters, int start, int most) {
    int first = Math.max(start, 0);
    return new String(characters, first, Math.min(most, characters.length - first));
  }

  private static String shape(String word) {
    StringBuilder shape = new StringBuilder();
    int last = -1;
    for (int character : word.codePoints().toArray()) {
      int sign =
          switch (Character.getType(character)) {
            case Character.UPPERCASE_LETTER, Character.TITLECASE_LETTER -> 'X';
            case Character.LOWERCASE_LETTER -> 'x';
            case Character.OTHER_LETTER, Character.MODIFIER_LETTER -> 'a';
            case Character.DECIMAL_DIGIT_NUMBER -> 'd';
            case Character.NON_SPACING_MARK, Character.COMBINING_SPACING_MARK -> last;
            default -> character;
          };
      if (sign != last) {
        shape.appendCodePoint(sign);
      }
      last = sign;
    }
    return shape.toString();
  }

  private static String letterCase(String shape) {
    int upper = shape.lastIndexOf('X');
    int lower = shape.indexOf('x');
    if (upper < 0 || lower < 0) {
      return upper >= 0 ? "upper" : lower >= 0 ? "lower" : "none";
    }
    return upper < lower ? "title" : "mixed";
  }
}
