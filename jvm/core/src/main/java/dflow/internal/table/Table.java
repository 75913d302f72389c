package dflow.internal.table;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;

/** kinds.json, which Python reads too. docs/architecture.md explains it. */
public final class Table {
  private static final JsonObject JSON = load();

  private Table() {}

  private static JsonObject load() {
    try (InputStream stream = Table.class.getResourceAsStream("kinds.json")) {
      return JsonParser.parseString(new String(stream.readAllBytes(), UTF_8)).getAsJsonObject();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** One of its parts, with a row for each name. Do not change it. */
  public static JsonObject part(String name) {
    return JSON.getAsJsonObject(name);
  }

  /** A function's derivative by each of its operands, which are x, y and z. */
  public static List<Expression> slopes(String function) {
    List<Expression> slopes = new ArrayList<>();
    for (JsonElement slope : part("functions").getAsJsonArray(function)) {
      slopes.add(Expression.of(slope.getAsString()));
    }
    return slopes;
  }
}
