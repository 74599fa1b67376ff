// From text to a syntax tree.
#pragma once

#include <string_view>

#include "interpreter/ast.h"

namespace interpreter {

// Throws ScriptError for the first mistake.
ast::Program parse(std::string_view source);

}  // namespace interpreter
