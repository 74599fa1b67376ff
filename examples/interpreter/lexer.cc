#include "interpreter/lexer.h"

#include <algorithm>
#include <cctype>

#include "interpreter/errors.h"

namespace interpreter {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kKeywords[] = {"break", "class", "continue", "else",   "false", "fn",   "for",  "if",
                                          "in",    "let",   "nil",      "return", "super", "this", "true", "while"};
constexpr std::string_view kPairs[] = {"==", "!=", "<=", ">=", "&&", "||"};
constexpr std::string_view kSingles = "()[]{},.:;+-*/%<>=!";

bool is_digit(unsigned char c) { return std::isdigit(c) != 0; }
bool is_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

std::string take(std::string_view& rest, size_t count) {
  std::string taken(rest.substr(0, count));
  rest.remove_prefix(taken.size());
  return taken;
}

std::string take_while(std::string_view& rest, bool (*wanted)(unsigned char)) {
  return take(rest, std::ranges::find_if_not(rest, wanted) - rest.begin());
}

std::string take_string(std::string_view& rest, int line) {
  constexpr std::string_view kEscapes = "nt\"\\";
  constexpr std::string_view kMeanings = "\n\t\"\\";
  std::string text;
  for (size_t i = 1; i < rest.size() && rest[i] != '\n'; ++i) {
    if (rest[i] == '"') {
      rest.remove_prefix(i + 1);
      return text;
    }
    if (rest[i] != '\\') {
      text += rest[i];
    } else if (++i < rest.size()) {
      const size_t escape = kEscapes.find(rest[i]);
      if (escape == std::string_view::npos) throw ScriptError(line, R"(a string's escapes are \n, \t, \" and \\)");
      text += kMeanings[escape];
    }
  }
  throw ScriptError(line, "the string does not end on its line");
}

Token take_token(std::string_view& rest, int line) {
  const unsigned char first = rest[0];
  if (first == '"') return {Token::Kind::string, take_string(rest, line), line};
  if (is_digit(first)) {
    std::string digits = take_while(rest, is_digit);
    if (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1])) {
      digits += take(rest, 1);
      digits += take_while(rest, is_digit);
    }
    return {Token::Kind::number, digits, line};
  }
  if (is_word(first)) {
    const std::string word = take_while(rest, is_word);
    return {std::ranges::count(kKeywords, word) != 0 ? Token::Kind::symbol : Token::Kind::name, word, line};
  }
  if (std::ranges::count(kPairs, rest.substr(0, 2)) != 0) return {Token::Kind::symbol, take(rest, 2), line};
  if (kSingles.find(rest[0]) != std::string_view::npos) return {Token::Kind::symbol, take(rest, 1), line};
  if (std::isprint(first) != 0) throw ScriptError(line, "unexpected character '" + take(rest, 1) + "'");
  throw ScriptError(line, "unexpected byte " + std::to_string(first));
}

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  std::vector<Token> tokens;
  for (int line = 1; !source.empty();) {
    if (source[0] == '#') {
      take(source, source.find('\n'));
    } else if (std::isspace(static_cast<unsigned char>(source[0])) != 0) {
      if (take(source, 1) == "\n") ++line;
    } else {
      tokens.push_back(take_token(source, line));
    }
  }
  tokens.push_back({Token::Kind::end, "", tokens.empty() ? 1 : tokens.back().line});
  return tokens;
}

}  // namespace interpreter
