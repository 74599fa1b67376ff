// The functions and methods that are written in C++.
#pragma once

#include <string>
#include <vector>

#include "interpreter/value.h"

namespace interpreter {

// The outermost scope: the native functions, and the command line as the list `arguments`.
Ref<Environment> make_globals(const std::vector<std::string>& command_line);

// A method of a list, a map or a string, bound to `object`.
Value native_method(const Value& object, const std::string& name);

}  // namespace interpreter
