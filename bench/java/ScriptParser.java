import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.regex.Pattern;

/** From a script to Interpreter's tree. It trusts the script, which the C++ interpreter has accepted. */
final class ScriptParser {
  static final Pattern TOKEN = Pattern.compile("#.*|\"(?:\\\\.|[^\"\\\\])*\"|\\d+(?:\\.\\d+)?|\\w+|[=!<>]=|&&|\\|\\||\\S");
  /** In the order of Syntax.Operator. */
  static final List<String> INFIXES = List.of("||", "&&", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%");
  static final int[] PRECEDENCES = {1, 2, 3, 3, 4, 4, 4, 4, 5, 5, 6, 6, 6};

  final List<String> tokens = new ArrayList<>();
  int next;

  ScriptParser(String source) {
    for (var matcher = TOKEN.matcher("{" + source + "\n};"); matcher.find();) {
      if (!matcher.group().startsWith("#")) tokens.add(matcher.group());
    }
  }

  String take() { return tokens.get(next++); }

  boolean at(int ahead, String token) { return tokens.get(next + ahead).equals(token); }

  boolean accept(String token) { return at(0, token) && take() != null; }

  ScriptParser expect(String token) {
    if (!accept(token)) throw new IllegalArgumentException("expected " + token + ", but found " + take());
    return this;
  }

  <T> List<T> itemsUntil(String closer, Supplier<T> item) {
    var items = new ArrayList<T>();
    while (!accept(closer)) {
      items.add(item.get());
      if (!accept(",")) accept(":");
    }
    return items;
  }

  Syntax expressionBefore(String closer) {
    Syntax result = expression();
    expect(closer);
    return result;
  }

  List<Syntax> block() { return expect("{").itemsUntil("}", this::statement); }

  Syntax statement() {
    if (at(0, "{")) return new Syntax.Block(block());
    if (accept("class")) {
      return new Syntax.Let(take(),
          new Syntax.Definition(accept(":") ? expression() : null, expect("{").itemsUntil("}", () -> function(take()))));
    }
    if (accept("for")) {
      if (expect("(").at(1, "in")) return new Syntax.ForEach(take(), expect("in").expressionBefore(")"), statement());
      return new Syntax.Block(List.of(statement(), new Syntax.While(expressionBefore(";"), expressionBefore(")"), statement())));
    }
    if (accept("while")) return new Syntax.While(expect("(").expressionBefore(")"), null, statement());
    if (accept("if")) return new Syntax.If(expect("(").expressionBefore(")"), statement(), accept("else") ? statement() : null);
    if (!at(1, "(") && accept("fn")) return new Syntax.Let(tokens.get(next), function(take()));
    if (accept("return")) return accept(";") ? new Syntax.Literal(null) : expressionBefore(";");
    if (accept("let")) return new Syntax.Let(take(), expect("=").expressionBefore(";"));
    return new Syntax.Evaluate(expressionBefore(";"));
  }

  Syntax.Function function(String name) { return new Syntax.Function(name, expect("(").itemsUntil(")", this::take), block()); }

  Syntax expression() {
    Syntax target = binary(0);
    return accept("=") ? new Syntax.Assign(target, expression()) : target;
  }

  Syntax binary(int precedence) {
    Syntax left = unary();
    for (int op; (op = INFIXES.indexOf(tokens.get(next))) >= 0 && PRECEDENCES[op] > precedence;) {
      next++;
      left = new Syntax.Binary(Syntax.Operator.values()[op], left, binary(PRECEDENCES[op]));
    }
    return left;
  }

  Syntax unary() {
    if (accept("!")) return new Syntax.Not(unary());
    if (accept("-")) return new Syntax.Negate(unary());
    for (Syntax result = primary();;) {
      if (accept(".")) {
        result = new Syntax.Member(result, take());
      } else if (accept("[")) {
        result = new Syntax.Index(result, expressionBefore("]"));
      } else if (accept("(")) {
        result = new Syntax.Call(result, itemsUntil(")", this::expression));
      } else {
        return result;
      }
    }
  }

  Syntax primary() {
    String token = take();
    if (token.startsWith("\"")) return new Syntax.Literal(token.substring(1, token.length() - 1).translateEscapes());
    if (Character.isDigit(token.charAt(0))) return new Syntax.Literal(Double.parseDouble(token));
    return switch (token) {
      case "nil" -> new Syntax.Literal(null);
      case "true", "false" -> new Syntax.Literal(token.equals("true"));
      case "(" -> expressionBefore(")");
      case "fn" -> function("fn");
      case "super" -> new Syntax.Super(expect(".").take());
      case "[" -> new Syntax.ListLiteral(itemsUntil("]", this::expression));
      case "{" -> new Syntax.MapLiteral(itemsUntil("}", this::expression));
      default -> new Syntax.Variable(token);
    };
  }
}
