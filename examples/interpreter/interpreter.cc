#include "interpreter/interpreter.h"

#include <cmath>
#include <utility>

#include "interpreter/natives.h"

namespace interpreter {
namespace {

using ast::Flow;
using ast::Operator;

// How many statements and expressions may be under way at once. Counting calls alone would not bound the stack, since
// each may lie deep in its function. A plain recursive call takes two to five. This many fit on the main goroutine's
// stack even unoptimised and under ASan, where 5,000 do not.
constexpr int kMaxDepth = 2500;

bool is_less(const Value& left, const Value& right, bool or_equal) {
  const auto* text = std::get_if<std::string>(&left);
  const std::partial_ordering order =
      text != nullptr ? *text <=> as<std::string>(right) : as<double>(left) <=> as<double>(right);
  return or_equal ? std::is_lteq(order) : std::is_lt(order);
}

double divisor(const Value& value) {
  if (as<double>(value) == 0) throw BadOperation("division by zero");
  return as<double>(value);
}

}  // namespace

Value Interpreter::run_body(const std::vector<ast::StatementPtr>& body, const Ref<Environment>& scope) {
  return execute_in(scope, body) == Flow::returned ? std::exchange(returned_, Nil()) : Value();
}

template <typename Tree>
auto Interpreter::walk(const Tree& tree) {
  if (++depth_ > kMaxDepth) {
    throw ScriptError(tree.line, "calls nest too deeply: at most " + std::to_string(kMaxDepth) +
                                     " statements and expressions may be under way");
  }
  try {
    auto result = std::visit([this](const auto& node) { return this->visit(node); }, tree.node);
    --depth_;
    return result;
  } catch (const BadOperation& error) {
    throw ScriptError(tree.line, error.what());
  }
}

Value Interpreter::evaluate(const ast::ExpressionPtr& expression) { return walk(*expression); }

Flow Interpreter::execute(const ast::StatementPtr& statement) { return walk(*statement); }

Flow Interpreter::execute_in(const Ref<Environment>& scope, std::span<const ast::StatementPtr> statements) {
  const Ref<Environment> previous = std::exchange(environment_, scope);
  Flow flow = Flow::next;
  for (const ast::StatementPtr& statement : statements) {
    flow = execute(statement);
    if (flow != Flow::next) break;
  }
  environment_ = previous;
  return flow;
}

Value Interpreter::visit(const ast::Literal& node) { return node.value; }

Value Interpreter::visit(const ast::Variable& node) { return environment_->find(node.name); }

Value Interpreter::visit(const ast::Member& node) {
  const Value object = evaluate(node.object);
  if (const auto* instance = std::get_if<Ref<Instance>>(&object)) return (*instance)->member(node.name);
  return native_method(object, node.name);
}

Value Interpreter::visit(const ast::Index& node) {
  const Value object = evaluate(node.object);
  const Value key = evaluate(node.key);
  if (const auto* list = std::get_if<Ref<List>>(&object)) return (*list)->items[to_index(key, (*list)->items.size())];
  if (const auto* text = std::get_if<std::string>(&object)) return text->substr(to_index(key, text->size()), 1);
  const auto* map = std::get_if<Ref<Map>>(&object);
  if (map == nullptr) throw BadOperation("cannot index " + kind_of(object));
  const auto found = (*map)->entries.find(as<std::string>(key));
  return found != (*map)->entries.end() ? found->second : Value();
}

Value Interpreter::visit(const ast::Super& node) {
  const Ref<Class> base = dynamic_pointer_cast<Class>(as<Ref<Callable>>(environment_->find("super")));
  const Ref<Closure> method = base->find_method(node.method);
  if (!method) throw BadOperation(base->name() + " has no method '" + node.method + "'");
  return method->bind(as<Ref<Instance>>(environment_->find("this")));
}

Value Interpreter::visit(const ast::Assign& node) {
  const Value value = evaluate(node.value);
  if (const auto* variable = std::get_if<ast::Variable>(&node.target->node)) {
    return environment_->find(variable->name) = value;
  }
  if (const auto* member = std::get_if<ast::Member>(&node.target->node)) {
    const Value object = evaluate(member->object);
    return as<Ref<Instance>>(object)->fields[member->name] = value;
  }
  const auto& index = std::get<ast::Index>(node.target->node);
  const Value object = evaluate(index.object);
  const Value key = evaluate(index.key);
  if (const auto* map = std::get_if<Ref<Map>>(&object)) return (*map)->entries[as<std::string>(key)] = value;
  const auto* list = std::get_if<Ref<List>>(&object);
  if (list == nullptr) throw BadOperation("cannot assign to an element of " + kind_of(object));
  return (*list)->items[to_index(key, (*list)->items.size())] = value;
}

Value Interpreter::visit(const ast::Not& node) { return !is_true(evaluate(node.operand)); }

Value Interpreter::visit(const ast::Negate& node) { return -as<double>(evaluate(node.operand)); }

Value Interpreter::visit(const ast::Binary& node) {
  Value left = evaluate(node.left);
  if (node.op == (is_true(left) ? Operator::logical_or : Operator::logical_and)) return left;
  Value right = evaluate(node.right);
  switch (node.op) {
    case Operator::logical_or:
    case Operator::logical_and:
      break;
    case Operator::equal:
      return left == right;
    case Operator::unequal:
      return left != right;
    case Operator::less:
    case Operator::at_most:
      return is_less(left, right, node.op == Operator::at_most);
    case Operator::greater:
    case Operator::at_least:
      return is_less(right, left, node.op == Operator::at_least);
    case Operator::add:
      if (const auto* text = std::get_if<std::string>(&left)) return *text + to_text(right);
      return as<double>(left) + as<double>(right);
    case Operator::subtract:
      return as<double>(left) - as<double>(right);
    case Operator::multiply:
      return as<double>(left) * as<double>(right);
    case Operator::divide:
      return as<double>(left) / divisor(right);
    case Operator::modulo:
      return std::fmod(as<double>(left), divisor(right));
  }
  return right;
}

Value Interpreter::visit(const ast::Call& node) {
  const Value callee = evaluate(node.callee);
  const Ref<Callable>& function = as<Ref<Callable>>(callee);
  Arguments arguments;
  for (const ast::ExpressionPtr& argument : node.arguments) arguments.push_back(evaluate(argument));
  if (const size_t arity = function->arity(); arguments.size() != arity) {
    throw BadOperation(function->name() + " takes " + std::to_string(arity) +
                       (arity == 1 ? " argument" : " arguments") + ", but got " + std::to_string(arguments.size()));
  }
  return function->call(*this, arguments);
}

Value Interpreter::visit(const ast::ListLiteral& node) {
  Ref<List> list = make<List>();
  for (const ast::ExpressionPtr& item : node.items) list->items.push_back(evaluate(item));
  return list;
}

Value Interpreter::visit(const ast::MapLiteral& node) {
  Ref<Map> map = make<Map>();
  for (const auto& [key, value] : node.entries) {
    const Value name = evaluate(key);
    map->entries[as<std::string>(name)] = evaluate(value);
  }
  return map;
}

Value Interpreter::visit(const ast::Function& node) { return make<Closure>(node, environment_); }

Flow Interpreter::visit(const ast::Evaluate& node) {
  evaluate(node.expression);
  return Flow::next;
}

Flow Interpreter::visit(const ast::Let& node) {
  Value value = evaluate(node.value);
  environment_->define(node.name, std::move(value));
  return Flow::next;
}

Flow Interpreter::visit(const ast::Class& node) {
  Ref<Environment> scope = environment_;
  Ref<Class> base;
  if (node.base) {
    const Value named = evaluate(node.base);
    if (const auto* callable = std::get_if<Ref<Callable>>(&named)) base = dynamic_pointer_cast<Class>(*callable);
    if (!base) throw BadOperation("a base must be a class, not " + kind_of(named));
    scope = make<Environment>(environment_);
    scope->define("super", named);
  }
  const Ref<Class> type = make<Class>(node.name, base);
  for (const ast::Function& method : node.methods) type->add_method(make<Closure>(method, scope));
  environment_->define(node.name, type);
  return Flow::next;
}

Flow Interpreter::visit(const ast::Block& node) { return execute_in(make<Environment>(environment_), node.statements); }

Flow Interpreter::visit(const ast::If& node) {
  if (is_true(evaluate(node.condition))) return execute(node.then);
  return node.otherwise ? execute(node.otherwise) : Flow::next;
}

Flow Interpreter::visit(const ast::While& node) {
  while (is_true(evaluate(node.condition))) {
    const Flow flow = execute(node.body);
    if (flow == Flow::returned) return flow;
    if (flow == Flow::broke) break;
    if (node.step) evaluate(node.step);
  }
  return Flow::next;
}

Flow Interpreter::visit(const ast::ForEach& node) {
  const Ref<List> list = as<Ref<List>>(evaluate(node.list));
  // NOLINTNEXTLINE(modernize-loop-convert): the body may change the list's length.
  for (size_t i = 0; i < list->items.size(); ++i) {
    const Ref<Environment> scope = make<Environment>(environment_);
    scope->define(node.name, list->items[i]);
    const Flow flow = execute_in(scope, {&node.body, 1});
    if (flow == Flow::returned) return flow;
    if (flow == Flow::broke) break;
  }
  return Flow::next;
}

Flow Interpreter::visit(const ast::Jump& node) {
  if (node.value) returned_ = evaluate(node.value);
  return node.flow;
}

}  // namespace interpreter
