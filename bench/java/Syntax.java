import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Objects;

/** Interpreter's tree, which runs itself. */
interface Syntax {
  /** A statement gives Interpreter.NEXT unless it returns. */
  Object run(Interpreter.Environment scope);

  enum Operator { OR, AND, EQUAL, UNEQUAL, LESS, AT_MOST, GREATER, AT_LEAST, ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO }

  static Object executeIn(Interpreter.Environment scope, List<Syntax> statements) {
    for (Syntax statement : statements) {
      Object result = statement.run(scope);
      if (result != Interpreter.NEXT) return result;
    }
    return Interpreter.NEXT;
  }

  static List<Object> evaluateAll(Interpreter.Environment scope, List<Syntax> expressions) {
    var values = new ArrayList<Object>();
    for (Syntax expression : expressions) values.add(expression.run(scope));
    return values;
  }

  record Literal(Object value) implements Syntax {
    public Object run(Interpreter.Environment scope) { return value; }
  }

  record Variable(String name) implements Syntax {
    public Object run(Interpreter.Environment scope) { return scope.get(name); }
  }

  record Member(Syntax object, String name) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      Object value = object.run(scope);
      return value instanceof Interpreter.Instance instance ? instance.member(name) : Interpreter.nativeMethod(value, name);
    }
  }

  record Index(Syntax object, Syntax key) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      Object value = object.run(scope), at = key.run(scope);
      if (value instanceof Interpreter.Items(var items)) return items.get(((Double) at).intValue());
      return ((Interpreter.Entries) value).entries().get(at);
    }
  }

  record Super(String method) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      return ((Interpreter.Type) scope.get("super")).findMethod(method).bind(scope.get("this"));
    }
  }

  record Assign(Syntax target, Syntax source) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      Object value = source.run(scope);
      if (target instanceof Variable(var name)) {
        scope.set(name, value);
      } else if (target instanceof Member(var object, var name)) {
        ((Interpreter.Instance) object.run(scope)).fields().put(name, value);
      } else if (target instanceof Index(var object, var key)) {
        Object container = object.run(scope), at = key.run(scope);
        if (container instanceof Interpreter.Items(var items)) {
          items.set(((Double) at).intValue(), value);
        } else {
          ((Interpreter.Entries) container).entries().put((String) at, value);
        }
      }
      return value;
    }
  }

  record Not(Syntax operand) implements Syntax {
    public Object run(Interpreter.Environment scope) { return !Interpreter.isTrue(operand.run(scope)); }
  }

  record Negate(Syntax operand) implements Syntax {
    public Object run(Interpreter.Environment scope) { return -(Double) operand.run(scope); }
  }

  record Binary(Operator op, Syntax first, Syntax second) implements Syntax {
    static int compare(Object left, Object right) {
      return left instanceof String text ? text.compareTo((String) right) : (int) Math.signum((Double) left - (Double) right);
    }

    public Object run(Interpreter.Environment scope) {
      Object left = first.run(scope);
      if (op == (Interpreter.isTrue(left) ? Operator.OR : Operator.AND)) return left;
      Object right = second.run(scope);
      return switch (op) {
        case OR, AND -> right;
        case EQUAL -> Objects.equals(left, right);
        case UNEQUAL -> !Objects.equals(left, right);
        case LESS -> compare(left, right) < 0;
        case AT_MOST -> compare(left, right) <= 0;
        case GREATER -> compare(left, right) > 0;
        case AT_LEAST -> compare(left, right) >= 0;
        case ADD -> left instanceof String text ? text + Interpreter.toText(right, 0) : (Object) ((Double) left + (Double) right);
        case SUBTRACT -> (Double) left - (Double) right;
        case MULTIPLY -> (Double) left * (Double) right;
        case DIVIDE -> (Double) left / (Double) right;
        case MODULO -> (Double) left % (Double) right;
      };
    }
  }

  record Call(Syntax callee, List<Syntax> arguments) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      return ((Interpreter.Callable) callee.run(scope)).call(evaluateAll(scope, arguments));
    }
  }

  record ListLiteral(List<Syntax> items) implements Syntax {
    public Object run(Interpreter.Environment scope) { return new Interpreter.Items(evaluateAll(scope, items)); }
  }

  /** Keys and values take turns. */
  record MapLiteral(List<Syntax> parts) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      var entries = new HashMap<String, Object>();
      for (int i = 0; i < parts.size(); i += 2) entries.put((String) parts.get(i).run(scope), parts.get(i + 1).run(scope));
      return new Interpreter.Entries(entries);
    }
  }

  record Function(String name, List<String> parameters, List<Syntax> body) implements Syntax {
    public Object run(Interpreter.Environment scope) { return new Interpreter.Closure(this, scope); }
  }

  record Evaluate(Syntax expression) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      expression.run(scope);
      return Interpreter.NEXT;
    }
  }

  record Let(String name, Syntax value) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      scope.variables.put(name, value.run(scope));
      return Interpreter.NEXT;
    }
  }

  record Definition(Syntax base, List<Function> methods) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      var type = new Interpreter.Type(base == null ? null : (Interpreter.Type) base.run(scope), new HashMap<>());
      if (base != null) {
        scope = new Interpreter.Environment(scope);
        scope.variables.put("super", type.base());
      }
      for (Function method : methods) type.methods().put(method.name, new Interpreter.Closure(method, scope));
      return type;
    }
  }

  record Block(List<Syntax> statements) implements Syntax {
    public Object run(Interpreter.Environment scope) { return executeIn(new Interpreter.Environment(scope), statements); }
  }

  record If(Syntax condition, Syntax then, Syntax otherwise) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      if (Interpreter.isTrue(condition.run(scope))) return then.run(scope);
      return otherwise != null ? otherwise.run(scope) : Interpreter.NEXT;
    }
  }

  record While(Syntax condition, Syntax step, Syntax body) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      while (Interpreter.isTrue(condition.run(scope))) {
        Object result = body.run(scope);
        if (result != Interpreter.NEXT) return result;
        if (step != null) step.run(scope);
      }
      return Interpreter.NEXT;
    }
  }

  record ForEach(String name, Syntax list, Syntax body) implements Syntax {
    public Object run(Interpreter.Environment scope) {
      List<Object> items = ((Interpreter.Items) list.run(scope)).items();
      for (int i = 0; i < items.size(); i++) {
        var inner = new Interpreter.Environment(scope);
        inner.variables.put(name, items.get(i));
        Object result = body.run(inner);
        if (result != Interpreter.NEXT) return result;
      }
      return Interpreter.NEXT;
    }
  }
}
