package dflow.internal.table;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringTokenizer;
import java.util.concurrent.ConcurrentHashMap;

/**
 * An expression in the table's small Lisp: a call, or a lone number, :keyword or name.
 *
 * @param arguments null unless it is a call
 */
public record Expression(String head, List<Expression> arguments) {
  private static final Map<String, Expression> PARSED = new ConcurrentHashMap<>();

  /** The expression that some text spells. */
  public static Expression of(String text) {
    Expression parsed = PARSED.get(text);
    if (parsed == null) {
      StringTokenizer tokens = new StringTokenizer(text.replace("(", "( ").replace(")", " )"));
      parsed = parse(tokens.nextToken(), tokens);
      PARSED.put(text, parsed);
    }
    return parsed;
  }

  private static Expression parse(String token, StringTokenizer rest) {
    if (!token.equals("(")) {
      return new Expression(token, null);
    }
    Expression call = new Expression(rest.nextToken(), new ArrayList<>());
    for (String next = rest.nextToken(); !next.equals(")"); next = rest.nextToken()) {
      call.arguments.add(parse(next, rest));
    }
    return call;
  }

  /** Whether it is a lone number. */
  public boolean isNumber() {
    return arguments == null && head.length() > 0 && isDigit(head.startsWith("-") ? 1 : 0);
  }

  private boolean isDigit(int position) {
    return position < head.length() && Character.isDigit(head.charAt(position));
  }
}
