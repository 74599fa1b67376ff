#include "interpreter/natives.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>

namespace interpreter {
namespace {

class Native : public Callable {
 public:
  using Body = std::function<Value(const Arguments&)>;
  Native(std::string name, size_t arity, Body body) : name_(std::move(name)), arity_(arity), body_(std::move(body)) {}
  std::string name() const override { return name_; }
  size_t arity() const override { return arity_; }
  Value call(Interpreter& /*interpreter*/, const Arguments& arguments) override { return body_(arguments); }

 private:
  std::string name_;
  size_t arity_;
  Body body_;
};

Ref<List> list_of(const std::vector<std::string>& strings) {
  Ref<List> list = make<List>();
  list->items.assign(strings.begin(), strings.end());
  return list;
}

Value print(const Arguments& arguments) {
  std::cout << to_text(arguments[0]) << '\n';
  return Nil();
}

Value length(const Arguments& arguments) {
  if (const auto* list = std::get_if<Ref<List>>(&arguments[0])) return static_cast<double>((*list)->items.size());
  if (const auto* map = std::get_if<Ref<Map>>(&arguments[0])) return static_cast<double>((*map)->entries.size());
  if (const auto* text = std::get_if<std::string>(&arguments[0])) return static_cast<double>(text->size());
  throw BadOperation(kind_of(arguments[0]) + " has no length");
}

Value number(const Arguments& arguments) {
  if (const std::optional<double> parsed = parse_number(as<std::string>(arguments[0]))) return *parsed;
  throw BadOperation("'" + to_text(arguments[0]) + "' is not a number");
}

Ref<Native> list_method(const Ref<List>& list, const std::string& name) {
  if (name == "push") {
    return make<Native>(name, 1, [list](const Arguments& arguments) {
      list->items.push_back(arguments[0]);
      return Nil();
    });
  }
  if (name == "pop") {
    return make<Native>(name, 0, [list](const Arguments&) {
      if (list->items.empty()) throw BadOperation("the list is empty");
      Value last = list->items.back();
      list->items.pop_back();
      return last;
    });
  }
  if (name == "join") {
    return make<Native>(name, 1, [list](const Arguments& arguments) {
      const std::string& separator = as<std::string>(arguments[0]);
      std::string text;
      for (size_t i = 0; i < list->items.size(); ++i) text += (i == 0 ? "" : separator) + to_text(list->items[i]);
      return text;
    });
  }
  return nullptr;
}

Ref<Native> map_method(const Ref<Map>& map, const std::string& name) {
  if (name == "keys") return make<Native>(name, 0, [map](const Arguments&) { return list_of(map->sorted_keys()); });
  if (name == "has") {
    return make<Native>(
        name, 1, [map](const Arguments& arguments) { return map->entries.contains(as<std::string>(arguments[0])); });
  }
  if (name == "remove") {
    return make<Native>(
        name, 1, [map](const Arguments& arguments) { return map->entries.erase(as<std::string>(arguments[0])) != 0; });
  }
  return nullptr;
}

Ref<Native> string_method(const std::string& text, const std::string& name) {
  if (name != "split") return nullptr;
  return make<Native>(name, 1, [text](const Arguments& arguments) {
    const std::string& separator = as<std::string>(arguments[0]);
    if (separator.empty()) throw BadOperation("the separator is empty");
    Ref<List> parts = make<List>();
    for (size_t start = 0; start <= text.size();) {
      const size_t end = std::min(text.find(separator, start), text.size());
      parts->items.emplace_back(text.substr(start, end - start));
      start = end + separator.size();
    }
    return parts;
  });
}

}  // namespace

Ref<Environment> make_globals(const std::vector<std::string>& command_line) {
  Ref<Environment> globals = make<Environment>(nullptr);
  const auto define = [&](const std::string& name, const Native::Body& body) {
    globals->define(name, make<Native>(name, 1, body));
  };
  define("print", print);
  define("len", length);
  define("number", number);
  define("string", [](const Arguments& arguments) { return to_text(arguments[0]); });
  define("floor", [](const Arguments& arguments) { return std::floor(as<double>(arguments[0])); });
  globals->define("arguments", list_of(command_line));
  return globals;
}

Value native_method(const Value& object, const std::string& name) {
  Ref<Native> method;
  if (const auto* list = std::get_if<Ref<List>>(&object)) method = list_method(*list, name);
  if (const auto* map = std::get_if<Ref<Map>>(&object)) method = map_method(*map, name);
  if (const auto* text = std::get_if<std::string>(&object)) method = string_method(*text, name);
  if (!method) throw BadOperation(kind_of(object) + " has no method '" + name + "'");
  return method;
}

}  // namespace interpreter
