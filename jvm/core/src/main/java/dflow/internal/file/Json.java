package dflow.internal.file;

import com.google.gson.JsonElement;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;
import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import java.io.IOException;
import java.io.StringReader;
import java.util.function.Predicate;

/** JSON as strictly as Python reads it. Left to itself, Gson takes "3", 3.5 and [3] for 3. */
public final class Json {
  private Json() {}

  /** One value, with nothing after it. */
  public static JsonElement parse(String text) {
    JsonReader reader = new JsonReader(new StringReader(text));
    reader.setStrictness(Strictness.STRICT);
    JsonElement value = JsonParser.parseReader(reader);
    try {
      if (text.startsWith("\uFEFF") || reader.peek() != JsonToken.END_DOCUMENT) {
        throw new JsonParseException("There is more than one value.");
      }
    } catch (IOException error) {
      throw new JsonParseException(error);
    }
    return value;
  }

  /** Whether it is a string. */
  public static boolean isText(JsonElement json) {
    return json instanceof JsonPrimitive value && value.isString();
  }

  /** Whether it is a number. */
  public static boolean isNumber(JsonElement json) {
    return json instanceof JsonPrimitive value && value.isNumber();
  }

  /** Whether it is a number from {@code least} to {@code most}, with no point and no exponent. */
  public static boolean isWhole(JsonElement json, long least, long most) {
    return isNumber(json)
        && json.getAsString().chars().allMatch(each -> each == '-' || Character.isDigit(each))
        && least <= json.getAsDouble()
        && json.getAsDouble() <= most;
  }

  /** Whether it is a list whose every item passes. */
  public static boolean isList(JsonElement json, Predicate<JsonElement> item) {
    return json != null
        && json.isJsonArray()
        && json.getAsJsonArray().asList().stream().allMatch(item);
  }

  /** Whether it is an object whose every value passes. */
  public static boolean isObject(JsonElement json, Predicate<JsonElement> value) {
    return json != null
        && json.isJsonObject()
        && json.getAsJsonObject().asMap().values().stream().allMatch(value);
  }
}
