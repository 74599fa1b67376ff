// The syntax tree. It never changes once parsed, and outlives the run of its program.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "interpreter/value.h"

namespace interpreter::ast {

struct Expression;
struct Statement;
using ExpressionPtr = std::unique_ptr<Expression>;
using StatementPtr = std::unique_ptr<Statement>;

enum class Operator {
  logical_or,
  logical_and,
  equal,
  unequal,
  less,
  at_most,
  greater,
  at_least,
  add,
  subtract,
  multiply,
  divide,
  modulo
};

// How a statement ended.
enum class Flow { next, broke, continued, returned };

// clang-format off
struct Literal     { Value value; };
struct Variable    { std::string name; };
struct Member      { ExpressionPtr object; std::string name; };
struct Index       { ExpressionPtr object, key; };
struct Super       { std::string method; };
struct Assign      { ExpressionPtr target, value; };  // To a Variable, a Member or an Index.
struct Not         { ExpressionPtr operand; };
struct Negate      { ExpressionPtr operand; };
struct Binary      { Operator op; ExpressionPtr left, right; };
struct Call        { ExpressionPtr callee; std::vector<ExpressionPtr> arguments; };
struct ListLiteral { std::vector<ExpressionPtr> items; };
struct MapLiteral  { std::vector<std::pair<ExpressionPtr, ExpressionPtr>> entries; };
struct Function    { std::string name; std::vector<std::string> parameters; std::vector<StatementPtr> body; };

// Class::base, If::otherwise, While::step and Jump::value are null where the script has none.
struct Evaluate    { ExpressionPtr expression; };
struct Let         { std::string name; ExpressionPtr value; };
struct Class       { std::string name; ExpressionPtr base; std::vector<Function> methods; };
struct Block       { std::vector<StatementPtr> statements; };
struct If          { ExpressionPtr condition; StatementPtr then, otherwise; };
struct While       { ExpressionPtr condition, step; StatementPtr body; };
struct ForEach     { std::string name; ExpressionPtr list; StatementPtr body; };
struct Jump        { Flow flow; ExpressionPtr value; };
// clang-format on

struct Expression {
  int line;
  std::variant<Literal, Variable, Member, Index, Super, Assign, Not, Negate, Binary, Call, ListLiteral, MapLiteral,
               Function>
      node;
};

struct Statement {
  int line;
  std::variant<Evaluate, Let, Class, Block, If, While, ForEach, Jump> node;
};

using Program = std::vector<StatementPtr>;

}  // namespace interpreter::ast
