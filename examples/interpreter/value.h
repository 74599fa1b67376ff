// What a script computes with. Any of these objects may come to refer to itself, and nothing here breaks such cycles.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "interpreter/errors.h"
#include "interpreter/ref.h"

namespace interpreter {

namespace ast {
struct Function;
}
class Interpreter;
struct Callable;
struct Instance;
struct List;
struct Map;

using Nil = std::monostate;
using Value = std::variant<Nil, bool, double, std::string, Ref<List>, Ref<Map>, Ref<Callable>, Ref<Instance>>;
using Arguments = std::vector<Value>;

struct List {
  std::vector<Value> items;
};

struct Map {
  std::unordered_map<std::string, Value> entries;
  std::vector<std::string> sorted_keys() const;
};

// The variables of one block or call.
class Environment {
 public:
  explicit Environment(Ref<Environment> enclosing) : enclosing_(std::move(enclosing)) {}
  void define(const std::string& name, Value value) { variables_[name] = std::move(value); }
  Value& find(const std::string& name);

 private:
  Ref<Environment> enclosing_;
  std::unordered_map<std::string, Value> variables_;
};

struct Callable {
  virtual ~Callable() = default;
  virtual std::string name() const = 0;
  virtual size_t arity() const = 0;
  virtual Value call(Interpreter& interpreter, const Arguments& arguments) = 0;
};

class Closure : public Callable {
 public:
  Closure(const ast::Function& function, Ref<Environment> environment)
      : function_(function), environment_(std::move(environment)) {}
  std::string name() const override;
  size_t arity() const override;
  Value call(Interpreter& interpreter, const Arguments& arguments) override;
  // The same function, with `this` defined.
  Ref<Callable> bind(const Ref<Instance>& instance) const;

 private:
  const ast::Function& function_;
  Ref<Environment> environment_;
};

class Class : public Callable, public RefFromThis<Class> {
 public:
  Class(std::string name, Ref<Class> base) : name_(std::move(name)), base_(std::move(base)) {}
  std::string name() const override { return name_; }
  size_t arity() const override;
  Value call(Interpreter& interpreter, const Arguments& arguments) override;
  void add_method(const Ref<Closure>& method) { methods_[method->name()] = method; }
  // Its own or an inherited one, or else null.
  Ref<Closure> find_method(const std::string& name) const;

 private:
  std::string name_;
  Ref<Class> base_;
  std::unordered_map<std::string, Ref<Closure>> methods_;
};

struct Instance : RefFromThis<Instance> {
  explicit Instance(Ref<Class> type) : type(std::move(type)) {}
  // A field, or else a bound method.
  Value member(const std::string& name);

  Ref<Class> type;
  std::unordered_map<std::string, Value> fields;
};

// Only nil and false are not.
bool is_true(const Value& value);
// With its article: "a list".
std::string kind_of(const Value& value);
std::string to_text(const Value& value);
std::optional<double> parse_number(std::string_view text);
// A whole number below `limit`.
size_t to_index(const Value& value, size_t limit);

template <typename T>
const T& as(const Value& value) {
  if (const T* held = std::get_if<T>(&value)) return *held;
  throw BadOperation("expected " + kind_of(T()) + ", but got " + kind_of(value));
}

}  // namespace interpreter
