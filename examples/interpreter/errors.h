// How a script fails. Nothing in the language catches an error, so each one ends the run.
#pragma once

#include <stdexcept>
#include <string>

namespace interpreter {

struct ScriptError : std::runtime_error {
  ScriptError(int line, const std::string& message) : std::runtime_error(message), line(line) {}
  int line;
};

// From code that does not know the line. The interpreter makes a ScriptError of it.
struct BadOperation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace interpreter
