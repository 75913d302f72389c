package dflow.internal.table;

import com.google.gson.JsonNull;
import com.google.gson.JsonPrimitive;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;

/**
 * Evaluates the table's rules. Functions mean what Clojure's do. A value is a Double, a Boolean, a
 * String, a List or null, and a function stands for itself as its name.
 */
public final class Interpreter {
  private final Map<String, Object> names;

  /** An interpreter with these names bound. JSON is converted only if it is read. */
  public Interpreter(Map<String, Object> names) {
    this.names = names;
  }

  /** Whether a condition is neither false nor null. */
  public boolean holds(String condition) {
    return isTrue(value(Expression.of(condition)));
  }

  /** The value of an expression that gives a whole number. */
  public int count(String expression) {
    return (int) (double) value(Expression.of(expression));
  }

  /** The value of an expression that gives a list of numbers. */
  public List<Double> numbers(String expression) {
    List<Double> numbers = new ArrayList<>();
    for (Object item : list(value(Expression.of(expression)))) {
      numbers.add((Double) item);
    }
    return numbers;
  }

  /** The message with each {expression} replaced by its value. */
  public String fill(String message) {
    return Pattern.compile("\\{(.*?)}")
        .matcher(message)
        .replaceAll(match -> Matcher.quoteReplacement(show(value(Expression.of(match.group(1))))));
  }

  private static String show(Object value) {
    if (value instanceof List<?> items) {
      return items.stream().map(Interpreter::show).toList().toString();
    }
    return value instanceof Double number ? Long.toString(number.longValue()) : "" + value;
  }

  private Object value(Expression expression) {
    String head = expression.head();
    List<Expression> forms = expression.arguments();
    if (expression.isNumber()) {
      return Double.valueOf(head);
    } else if (forms == null) {
      Object bound = names.getOrDefault(head, head.equals("false") ? false : head);
      return head.startsWith(":") ? head.substring(1) : plain(bound);
    } else if (head.equals("if")) {
      return value(forms.get(isTrue(value(forms.get(0))) ? 1 : 2));
    }
    List<Object> arguments = new ArrayList<>();
    for (Expression form : forms) {
      Object argument = value(form);
      if (head.equals("or") && isTrue(argument)) {
        return argument;
      }
      arguments.add(argument);
    }
    return head.equals("or") ? null : call(head, arguments);
  }

  private static Object plain(Object value) {
    if (value instanceof JsonPrimitive json) {
      return json.isNumber()
          ? (Object) json.getAsDouble()
          : json.isString() ? json.getAsString() : (Object) json.getAsBoolean();
    } else if (value instanceof Iterable<?> items) {
      List<Object> converted = new ArrayList<>();
      for (Object item : items) {
        converted.add(plain(item));
      }
      return converted;
    }
    return value instanceof Integer number
        ? (Object) number.doubleValue()
        : value instanceof JsonNull ? null : value;
  }

  private static Object call(String function, List<?> arguments) {
    Object first = arguments.isEmpty() ? null : arguments.get(0);
    Object second = arguments.size() < 2 ? null : arguments.get(1);
    return switch (function) {
      case "+", "*", "max" -> fold(function, arguments);
      case "-" -> (double) first - (double) second;
      case "quot" -> Math.floor((double) first / (double) second);
      case "rem" -> (double) first % (double) second;
      case "=" -> isSame(arguments);
      case "<" -> (double) first < (double) second;
      case "<=" -> (double) first <= (double) second;
      case "not" -> !isTrue(first);
      case "list" -> arguments;
      case "list?" -> first instanceof List;
      case "count" -> (double) list(first).size();
      case "last" -> list(first).get(list(first).size() - 1);
      case "pop" -> list(first).subList(0, Math.max(0, list(first).size() - 1));
      case "conj" -> conj(list(first), second);
      case "cons" -> Stream.concat(Stream.of(first), list(second).stream()).toList();
      case "nth" -> list(first).get((int) (double) second);
      case "range" ->
          DoubleStream.iterate(0, at -> at < (double) first, at -> at + 1).boxed().toList();
      case "sort" -> list(first).stream().sorted().toList();
      case "select" -> list(second).stream().map(at -> list(first).get((int) (double) at)).toList();
      case "map" -> map((String) first, list(second));
      case "apply" -> call((String) first, list(second));
      case "broadcast" -> broadcast(arguments);
      case "arity" -> (double) Table.slopes((String) first).size();
      default -> throw new IllegalArgumentException("The table has no function " + function + ".");
    };
  }

  private static double fold(String function, List<?> numbers) {
    double result = function.equals("*") ? 1 : 0;
    for (Object each : numbers) {
      double number = (double) each;
      result =
          switch (function) {
            case "+" -> result + number;
            case "*" -> result * number;
            default -> Math.max(result, number);
          };
    }
    return result;
  }

  private static boolean isSame(List<?> values) {
    Object first = values.get(0);
    for (Object other : values) {
      // Unlike equals, == takes -0.0 for 0.
      boolean numbers = first instanceof Double && other instanceof Double;
      if (numbers ? (double) first != (double) other : !Objects.equals(first, other)) {
        return false;
      }
    }
    return true;
  }

  private static List<Object> conj(List<?> items, Object item) {
    List<Object> longer = new ArrayList<>(items);
    longer.add(item);
    return longer;
  }

  private static List<Object> map(String function, List<?> items) {
    List<Object> results = new ArrayList<>();
    for (Object item : items) {
      results.add(call(function, List.of(item)));
    }
    return results;
  }

  /** The shape that NumPy would give, or null if there is none. */
  private static List<Object> broadcast(List<?> shapes) {
    List<Object> result = new ArrayList<>();
    for (Object shape : shapes) {
      List<?> sizes = list(shape);
      while (result.size() < sizes.size()) {
        result.add(0, 1.0);
      }
      for (int axis = 0, at = result.size() - sizes.size(); axis < sizes.size(); axis++, at++) {
        Object size = sizes.get(axis);
        if (result.get(at).equals(1.0)) {
          result.set(at, size);
        } else if (!size.equals(1.0) && !size.equals(result.get(at))) {
          return null;
        }
      }
    }
    return result;
  }

  private static boolean isTrue(Object value) {
    return value != null && !Boolean.FALSE.equals(value);
  }

  private static List<?> list(Object value) {
    return (List<?>) value;
  }
}
