// From text to tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace interpreter {

struct Token {
  enum class Kind { name, number, string, symbol, end };  // A keyword is a symbol.
  Kind kind;
  std::string text;  // Of a string, what it stands for.
  int line;
};

// The last token is of the kind `end`. Throws ScriptError.
std::vector<Token> tokenize(std::string_view source);

}  // namespace interpreter
