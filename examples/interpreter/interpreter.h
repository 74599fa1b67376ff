// Runs a program by walking its tree.
#pragma once

#include <span>
#include <vector>

#include "interpreter/ast.h"
#include "interpreter/value.h"

namespace interpreter {

class Interpreter {
 public:
  // Runs a program or a function's body in `scope`, and gives what it returned. Throws ScriptError, after which the
  // interpreter must not be used again.
  Value run_body(const std::vector<ast::StatementPtr>& body, const Ref<Environment>& scope);

 private:
  template <typename Tree>
  auto walk(const Tree& tree);
  Value evaluate(const ast::ExpressionPtr& expression);
  ast::Flow execute(const ast::StatementPtr& statement);
  ast::Flow execute_in(const Ref<Environment>& scope, std::span<const ast::StatementPtr> statements);

  Value visit(const ast::Literal& node);
  Value visit(const ast::Variable& node);
  Value visit(const ast::Member& node);
  Value visit(const ast::Index& node);
  Value visit(const ast::Super& node);
  Value visit(const ast::Assign& node);
  Value visit(const ast::Not& node);
  Value visit(const ast::Negate& node);
  Value visit(const ast::Binary& node);
  Value visit(const ast::Call& node);
  Value visit(const ast::ListLiteral& node);
  Value visit(const ast::MapLiteral& node);
  Value visit(const ast::Function& node);

  ast::Flow visit(const ast::Evaluate& node);
  ast::Flow visit(const ast::Let& node);
  ast::Flow visit(const ast::Class& node);
  ast::Flow visit(const ast::Block& node);
  ast::Flow visit(const ast::If& node);
  ast::Flow visit(const ast::While& node);
  ast::Flow visit(const ast::ForEach& node);
  ast::Flow visit(const ast::Jump& node);

  Ref<Environment> environment_;
  Value returned_;  // While Flow::returned is on its way to the call.
  int depth_ = 0;
};

}  // namespace interpreter
