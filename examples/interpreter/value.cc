#include "interpreter/value.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "interpreter/ast.h"
#include "interpreter/interpreter.h"

namespace interpreter {
namespace {

// Printing recurses, and a list may contain itself.
constexpr int kMaxPrintedDepth = 100;

std::string number_text(double number) {
  // Up to here a double holds every whole number, so all its digits are worth showing.
  const bool whole = number == std::floor(number) && std::abs(number) <= 0x1p53;
  if (whole) return std::to_string(static_cast<long long>(number));
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number).ptr};
}

std::string text_at(const Value& value, int depth) {
  if (depth > kMaxPrintedDepth) {
    throw BadOperation("cannot print a value that nests more than " + std::to_string(kMaxPrintedDepth) +
                       " levels deep");
  }
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? "true" : "false";
  if (const auto* number = std::get_if<double>(&value)) return number_text(*number);
  if (const auto* text = std::get_if<std::string>(&value)) return depth == 0 ? *text : '"' + *text + '"';
  if (const auto* callable = std::get_if<Ref<Callable>>(&value)) return '<' + (*callable)->name() + '>';
  if (const auto* instance = std::get_if<Ref<Instance>>(&value)) return '<' + (*instance)->type->name() + " object>";
  std::string parts;
  const auto add = [&](const std::string& part) { parts += parts.empty() ? part : ", " + part; };
  if (const auto* list = std::get_if<Ref<List>>(&value)) {
    for (const Value& item : (*list)->items) add(text_at(item, depth + 1));
    return '[' + parts + ']';
  }
  if (const auto* map = std::get_if<Ref<Map>>(&value)) {
    for (const std::string& key : (*map)->sorted_keys())
      add('"' + key + "\": " + text_at((*map)->entries.at(key), depth + 1));
    return '{' + parts + '}';
  }
  return "nil";
}

}  // namespace

std::vector<std::string> Map::sorted_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : entries) keys.push_back(key);
  std::ranges::sort(keys);
  return keys;
}

Value& Environment::find(const std::string& name) {
  if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
  if (!enclosing_) throw BadOperation("'" + name + "' is not defined");
  return enclosing_->find(name);
}

std::string Closure::name() const { return function_.name; }

size_t Closure::arity() const { return function_.parameters.size(); }

Value Closure::call(Interpreter& interpreter, const Arguments& arguments) {
  const Ref<Environment> locals = make<Environment>(environment_);
  for (size_t i = 0; i < arguments.size(); ++i) locals->define(function_.parameters[i], arguments[i]);
  return interpreter.run_body(function_.body, locals);
}

Ref<Callable> Closure::bind(const Ref<Instance>& instance) const {
  const Ref<Environment> scope = make<Environment>(environment_);
  scope->define("this", instance);
  return make<Closure>(function_, scope);
}

size_t Class::arity() const {
  const Ref<Closure> init = find_method("init");
  return init ? init->arity() : 0;
}

Value Class::call(Interpreter& interpreter, const Arguments& arguments) {
  Ref<Instance> instance = make<Instance>(ref_from_this());
  if (const Ref<Closure> init = find_method("init")) init->bind(instance)->call(interpreter, arguments);
  return instance;
}

Ref<Closure> Class::find_method(const std::string& name) const {
  for (const Class* type = this; type != nullptr; type = type->base_.get()) {
    if (const auto found = type->methods_.find(name); found != type->methods_.end()) return found->second;
  }
  return nullptr;
}

Value Instance::member(const std::string& name) {
  if (const auto found = fields.find(name); found != fields.end()) return found->second;
  if (const Ref<Closure> method = type->find_method(name)) return method->bind(ref_from_this());
  throw BadOperation(type->name() + " has no field or method '" + name + "'");
}

bool is_true(const Value& value) {
  const bool* truth = std::get_if<bool>(&value);
  return truth != nullptr ? *truth : !std::holds_alternative<Nil>(value);
}

std::string kind_of(const Value& value) {
  constexpr const char* kKinds[] = {"nil",    "a boolean", "a number",   "a string",
                                    "a list", "a map",     "a function", "an object"};
  static_assert(std::size(kKinds) == std::variant_size_v<Value>);
  return kKinds[value.index()];
}

std::string to_text(const Value& value) { return text_at(value, 0); }

std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

size_t to_index(const Value& value, size_t limit) {
  const double index = as<double>(value);
  if (index >= 0 && index < static_cast<double>(limit) && index == std::floor(index)) return static_cast<size_t>(index);
  throw BadOperation("there is no index " + to_text(value));
}

}  // namespace interpreter
