package dflow.internal.graph;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.FormatException;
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
          attention | x |                              | unknown kind
          dense     | z | "width": 2                   | not there
          dense     | x | "width": -2                  | width=-2
          dense     | x | "width": 2000000000          | limit
          columns   | x | "start": 1, "stop": 4        | absent columns
          affine    | x | "scale": [1, 2], "shift": [] | another width
          reverse   | x |                              | needs a sequence
          embedding | x | "width": 2                   | ids and numbers
          """)
  void refusesWhatPythonCouldNotHaveMade(String kind, String input, String options, String fault) {
    String json = BLUEPRINT.formatted(kind, input, options == null ? "" : options);
    String message = assertThrows(FormatException.class, () -> Program.parse(json)).getMessage();
    assertTrue(message.contains(fault), message);
  }
}
