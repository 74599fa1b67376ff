import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeSet;
import java.util.regex.Pattern;

/** The twin of examples/interpreter, with as much of the language as its benchmark scripts use. */
public final class Interpreter {
  /** What a statement gives unless it returns. */
  static final Object NEXT = new Object();
  static final Object UNDEFINED = new Object();

  interface Callable {
    Object call(List<Object> arguments);
  }

  record Items(List<Object> items) {}

  record Entries(Map<String, Object> entries) {}

  static final class Environment {
    final Environment enclosing;
    final Map<String, Object> variables = new HashMap<>();

    Environment(Environment enclosing) { this.enclosing = enclosing; }

    Object get(String name) {
      for (Environment scope = this;; scope = scope.enclosing) {
        Object value = scope.variables.getOrDefault(name, UNDEFINED);
        if (value != UNDEFINED) return value;
      }
    }

    void set(String name, Object value) {
      Environment scope = this;
      while (!scope.variables.containsKey(name)) scope = scope.enclosing;
      scope.variables.put(name, value);
    }
  }

  record Closure(Syntax.Function function, Environment environment) implements Callable {
    public Object call(List<Object> arguments) {
      var locals = new Environment(environment);
      for (int i = 0; i < arguments.size(); i++) locals.variables.put(function.parameters().get(i), arguments.get(i));
      Object result = Syntax.executeIn(locals, function.body());
      return result == NEXT ? null : result;
    }

    Closure bind(Object instance) {
      var scope = new Environment(environment);
      scope.variables.put("this", instance);
      return new Closure(function, scope);
    }
  }

  record Type(Type base, Map<String, Closure> methods) implements Callable {
    Closure findMethod(String name) {
      Closure method = methods.get(name);
      return method != null || base == null ? method : base.findMethod(name);
    }

    public Object call(List<Object> arguments) {
      var instance = new Instance(this, new HashMap<>());
      Closure init = findMethod("init");
      if (init != null) init.bind(instance).call(arguments);
      return instance;
    }
  }

  record Instance(Type type, Map<String, Object> fields) {
    Object member(String name) {
      Object field = fields.getOrDefault(name, UNDEFINED);
      return field != UNDEFINED ? field : type.findMethod(name).bind(this);
    }
  }

  static boolean isTrue(Object value) { return value instanceof Boolean truth ? truth : value != null; }

  static String toText(Object value, int depth) {
    return switch (value) {
      case Double number when number == Math.floor(number) -> Long.toString(number.longValue());
      case String text -> depth == 0 ? text : '"' + text + '"';
      case Items(var items) -> {
        var parts = new StringJoiner(", ", "[", "]");
        for (Object item : items) parts.add(toText(item, depth + 1));
        yield parts.toString();
      }
      case Entries(var entries) -> {
        var parts = new StringJoiner(", ", "{", "}");
        for (String key : new TreeSet<>(entries.keySet())) parts.add('"' + key + "\": " + toText(entries.get(key), depth + 1));
        yield parts.toString();
      }
      default -> value.toString();
    };
  }

  static Callable nativeMethod(Object object, String name) {
    return switch (name) {
      case "push" -> arguments -> ((Items) object).items.add(arguments.get(0));
      case "join" -> arguments -> {
        var parts = new StringJoiner((String) arguments.get(0));
        for (Object item : ((Items) object).items) parts.add(toText(item, 0));
        return parts.toString();
      };
      case "keys" -> arguments -> new Items(new ArrayList<>(new TreeSet<>(((Entries) object).entries.keySet())));
      case "remove" -> arguments -> ((Entries) object).entries.remove(arguments.get(0));
      case "split" -> arguments -> {
        String separator = (String) arguments.get(0);
        String[] parts = ((String) object).split(separator.equals(" ") ? separator : Pattern.quote(separator), -1);
        return new Items(new ArrayList<>(Arrays.asList(parts)));
      };
      default -> throw new IllegalArgumentException("no method is called " + name);
    };
  }

  public static void main(String[] words) throws IOException {
    var globals = new Environment(null);
    globals.variables.putAll(Map.<String, Callable>of(
        "print", arguments -> {
          System.out.println(toText(arguments.get(0), 0));
          return null;
        },
        "len", arguments -> (double) switch (arguments.get(0)) {
          case Items(var items) -> items.size();
          case Entries(var entries) -> entries.size();
          case Object text -> ((String) text).length();
        },
        "number", arguments -> Double.parseDouble((String) arguments.get(0)),
        "string", arguments -> toText(arguments.get(0), 0),
        "floor", arguments -> Math.floor((Double) arguments.get(0))));
    globals.variables.put("arguments", new Items(new ArrayList<>(List.of(words).subList(1, words.length))));
    Syntax.executeIn(globals, new ScriptParser(Files.readString(Path.of(words[0]))).block());
  }
}
