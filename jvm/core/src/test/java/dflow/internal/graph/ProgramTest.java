package dflow.internal.graph;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.FormatException;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ProgramTest {
  private static final String BLUEPRINT =
      """
      {"nodes": [{"name": "x", "kind": "vector", "inputs": [], "options": {"width": 3}},
                 {"name": "y", "kind": "%s", "inputs": ["%s"], "options": {%s}}]}
      """;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          telepathy | x |                                  | unknown kind
          reverse   | z |                                  | not there
          dense     | x | "width": -2, "activation": null  | wrong type or range
          dense     | x | "width": 2                       | no option 'activation'
          dense     | x | "width": 400000000, "activation": null | limit
          columns   | x | "start": 1, "stop": 4            | its input has width 3
          columns   | x | "start": 2, "stop": 2            | from 3 to
          affine    | x | "scale": [1, 2], "shift": [0]    | 2 values of scale
          reverse   | x |                                  | needs a sequence
          embedding | x | "width": 2, "word_dropout": 0    | ids and numbers
          reshape   | x | "shape": [2, 2]                  | the shape [3] into [2, 2]
          transpose | x | "axes": [1]                      | each axis of [3] once
          take      | x | "columns": [0, 3]                | asks for column 3
          matmul    | x |                                  | wrong number of inputs
          elementwise | x | "function": "divide"           | takes 2 values
          elementwise | x | "function": "chain"            | wrong type or range
          """)
  void refusesWhatPythonCouldNotHaveMade(String kind, String input, String options, String fault) {
    String json = BLUEPRINT.formatted(kind, input, options == null ? "" : options);
    Executable reading =
        () -> {
          Grammar.check(json);
          Program.parse(json);
        };
    String message = assertThrows(FormatException.class, reading).getMessage();
    assertTrue(message.contains(fault), message);
  }
}
