#include "interpreter/parser.h"

#include <algorithm>

#include "interpreter/errors.h"
#include "interpreter/lexer.h"

namespace interpreter {
namespace {

using ast::ExpressionPtr;
using ast::Flow;
using ast::Operator;
using ast::StatementPtr;

// Parsing a tree and destroying it both recurse. Each link of a chain such as a + b + c is a level of the tree too.
constexpr int kMaxNesting = 100;

struct Infix {
  std::string_view symbol;
  Operator op;
  int precedence;
};

constexpr Infix kInfixes[] = {
    {"||", Operator::logical_or, 1}, {"&&", Operator::logical_and, 2}, {"==", Operator::equal, 3},
    {"!=", Operator::unequal, 3},    {"<", Operator::less, 4},         {"<=", Operator::at_most, 4},
    {">", Operator::greater, 4},     {">=", Operator::at_least, 4},    {"+", Operator::add, 5},
    {"-", Operator::subtract, 5},    {"*", Operator::multiply, 6},     {"/", Operator::divide, 6},
    {"%", Operator::modulo, 6}};

ExpressionPtr new_expression(int line, auto node) { return ExpressionPtr(new ast::Expression{line, std::move(node)}); }
StatementPtr new_statement(int line, auto node) { return StatementPtr(new ast::Statement{line, std::move(node)}); }

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  ast::Program program() {
    ast::Program statements;
    while (peek().kind != Token::Kind::end) statements.push_back(statement());
    return statements;
  }

 private:
  // What surrounds the next token.
  struct Context {
    int nesting = 0;
    bool in_loop = false, in_function = false, in_class = false, in_subclass = false;
  };

  // Undoes the changes to the context at the end of a scope.
  struct Restore {
    Context& context;
    const Context saved = context;
    ~Restore() { context = saved; }
  };

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  bool at(std::string_view symbol, size_t ahead = 0) const {
    return peek(ahead).kind == Token::Kind::symbol && peek(ahead).text == symbol;
  }
  bool accept(std::string_view symbol) {
    if (!at(symbol)) return false;
    ++next_;
    return true;
  }
  // Accepts a keyword that has a meaning only in some places.
  bool accept_within(bool within, const std::string& keyword, const std::string& place) {
    if (at(keyword) && !within) throw ScriptError(peek().line, "'" + keyword + "' is outside " + place);
    return accept(keyword);
  }
  [[noreturn]] void expected(const std::string& what) const {
    const std::string found = peek().kind == Token::Kind::end ? "the end of the script" : "'" + peek().text + "'";
    throw ScriptError(peek().line, "expected " + what + ", but found " + found);
  }
  void expect(const std::string& symbol) {
    if (!accept(symbol)) expected("'" + symbol + "'");
  }
  std::string name() {
    if (peek().kind != Token::Kind::name) expected("a name");
    return tokens_[next_++].text;
  }
  void descend() {
    if (++context_.nesting > kMaxNesting) {
      throw ScriptError(peek().line, "the code nests more than " + std::to_string(kMaxNesting) + " levels deep");
    }
  }

  // Items between commas, up to and including `closer`.
  void items_until(const std::string& closer, const auto& item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }
  ExpressionPtr expression_before(const std::string& closer) {
    ExpressionPtr result = expression();
    expect(closer);
    return result;
  }
  ExpressionPtr condition() {
    expect("(");
    return expression_before(")");
  }

  StatementPtr statement() {
    const Restore restore{context_};
    descend();
    const int line = peek().line;
    if (at("{")) return new_statement(line, ast::Block{block()});
    if (accept("class")) return new_statement(line, class_body(name()));
    if (accept("for")) return for_loop(line);
    if (accept("while")) return new_statement(line, ast::While{condition(), nullptr, loop_body()});
    if (accept("if")) {
      ast::If node{condition(), statement(), nullptr};
      if (accept("else")) node.otherwise = statement();
      return new_statement(line, std::move(node));
    }
    if (!at("(", 1) && accept("fn")) {
      const std::string called = name();
      return new_statement(line, ast::Let{called, new_expression(line, function(called))});
    }
    if (accept_within(context_.in_loop, "break", "a loop")) return jump(line, Flow::broke);
    if (accept_within(context_.in_loop, "continue", "a loop")) return jump(line, Flow::continued);
    if (accept_within(context_.in_function, "return", "a function")) return jump(line, Flow::returned);
    return simple_statement();
  }

  StatementPtr simple_statement() {
    const int line = peek().line;
    if (!accept("let")) return new_statement(line, ast::Evaluate{expression_before(";")});
    const std::string variable = name();
    expect("=");
    return new_statement(line, ast::Let{variable, expression_before(";")});
  }

  StatementPtr jump(int line, Flow flow) {
    ExpressionPtr value = flow == Flow::returned && !at(";") ? expression() : nullptr;
    expect(";");
    return new_statement(line, ast::Jump{flow, std::move(value)});
  }

  std::vector<StatementPtr> block() {
    expect("{");
    std::vector<StatementPtr> statements;
    while (!at("}") && peek().kind != Token::Kind::end) statements.push_back(statement());
    expect("}");
    return statements;
  }

  StatementPtr loop_body() {
    const Restore restore{context_};
    context_.in_loop = true;
    return statement();
  }

  StatementPtr for_loop(int line) {
    expect("(");
    if (at("in", 1)) {
      const std::string variable = name();
      expect("in");
      return new_statement(line, ast::ForEach{variable, expression_before(")"), loop_body()});
    }
    ast::Block scope;
    scope.statements.push_back(simple_statement());
    scope.statements.push_back(
        new_statement(line, ast::While{expression_before(";"), expression_before(")"), loop_body()}));
    return new_statement(line, std::move(scope));
  }

  ast::Function function(const std::string& called) {
    const Restore restore{context_};
    context_.in_function = true;
    context_.in_loop = false;
    std::vector<std::string> parameters;
    expect("(");
    items_until(")", [&] { parameters.push_back(name()); });
    return {called, std::move(parameters), block()};
  }

  ast::Class class_body(const std::string& called) {
    ast::Class node{called, accept(":") ? expression() : nullptr, {}};
    const Restore restore{context_};
    context_.in_class = true;
    context_.in_subclass = node.base != nullptr;
    expect("{");
    while (!accept("}")) node.methods.push_back(function(name()));
    return node;
  }

  ExpressionPtr expression() {
    const Restore restore{context_};
    descend();
    ExpressionPtr target = binary(0);
    const int line = peek().line;
    if (!accept("=")) return target;
    const auto* variable = std::get_if<ast::Variable>(&target->node);
    const bool assignable = (variable != nullptr && variable->name != "this") ||
                            std::holds_alternative<ast::Member>(target->node) ||
                            std::holds_alternative<ast::Index>(target->node);
    if (!assignable) throw ScriptError(line, "only a variable, a field or an element can be assigned to");
    return new_expression(line, ast::Assign{std::move(target), expression()});
  }

  // Takes the operators that bind more tightly than `precedence`.
  ExpressionPtr binary(int precedence) {
    const Restore restore{context_};
    ExpressionPtr left = unary();
    for (;;) {
      const Infix* infix = std::ranges::find_if(kInfixes, [&](const Infix& each) { return at(each.symbol); });
      if (infix == std::end(kInfixes) || infix->precedence <= precedence) return left;
      descend();
      const int line = tokens_[next_++].line;
      left = new_expression(line, ast::Binary{infix->op, std::move(left), binary(infix->precedence)});
    }
  }

  ExpressionPtr unary() {
    const Restore restore{context_};
    const int line = peek().line;
    if (at("!") || at("-")) descend();
    if (accept("!")) return new_expression(line, ast::Not{unary()});
    if (accept("-")) return new_expression(line, ast::Negate{unary()});
    ExpressionPtr result = primary();
    while (at("(") || at(".") || at("[")) {
      descend();
      result = suffix(std::move(result));
    }
    return result;
  }

  ExpressionPtr suffix(ExpressionPtr object) {
    const int line = peek().line;
    if (accept(".")) return new_expression(line, ast::Member{std::move(object), name()});
    if (accept("[")) return new_expression(line, ast::Index{std::move(object), expression_before("]")});
    expect("(");
    ast::Call call{std::move(object), {}};
    items_until(")", [&] { call.arguments.push_back(expression()); });
    return new_expression(line, std::move(call));
  }

  ExpressionPtr primary() {
    const int line = peek().line;
    if (peek().kind == Token::Kind::name) return new_expression(line, ast::Variable{name()});
    if (peek().kind == Token::Kind::string) return new_expression(line, ast::Literal{tokens_[next_++].text});
    if (peek().kind == Token::Kind::number) {
      const std::optional<double> number = parse_number(tokens_[next_++].text);
      if (!number) throw ScriptError(line, "the number is out of range");
      return new_expression(line, ast::Literal{*number});
    }
    if (accept("nil")) return new_expression(line, ast::Literal{});
    if (accept("true")) return new_expression(line, ast::Literal{true});
    if (accept("false")) return new_expression(line, ast::Literal{false});
    if (accept("(")) return expression_before(")");
    if (accept("fn")) return new_expression(line, function("fn"));
    if (accept_within(context_.in_class, "this", "a class")) return new_expression(line, ast::Variable{"this"});
    if (accept_within(context_.in_subclass, "super", "a class with a base")) {
      expect(".");
      return new_expression(line, ast::Super{name()});
    }
    if (accept("[")) {
      ast::ListLiteral list;
      items_until("]", [&] { list.items.push_back(expression()); });
      return new_expression(line, std::move(list));
    }
    if (!accept("{")) expected("an expression");
    ast::MapLiteral map;
    items_until("}", [&] {
      ExpressionPtr key = expression_before(":");
      map.entries.emplace_back(std::move(key), expression());
    });
    return new_expression(line, std::move(map));
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  Context context_;
};

}  // namespace

ast::Program parse(std::string_view source) { return Parser(source).program(); }

}  // namespace interpreter
