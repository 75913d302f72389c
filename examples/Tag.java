import dflow.Batch;
import dflow.Model;
import dflow.Scope;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;

/** Reads a sentence a line, with spaces between its words, and prints its tags. */
public final class Tag {
  private Tag() {}

  /** The argument is the file that tagger.py saved. */
  public static void main(String[] arguments) {
    Model model = Model.load(Path.of(arguments[0]));
    String[][] sentences =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
            .lines()
            .map(line -> line.isBlank() ? new String[0] : line.strip().split("[ \t]+"))
            .toArray(String[][]::new);
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    try (Scope scope = Scope.cpu()) {
      for (String[] sentence : scope.compile(model).classify(Batch.tokens(sentences)).toTokens()) {
        out.println(String.join(" ", sentence));
      }
    }
  }
}
