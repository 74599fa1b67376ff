// An interpreter for a small language with closures and classes, written as it would be for std::shared_ptr.
// docs/examples.md describes the language.
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <new>

#include "interpreter/interpreter.h"
#include "interpreter/natives.h"
#include "interpreter/parser.h"

namespace interpreter {
namespace {

int fail(const std::string& where, const std::string& what) {
  std::cerr << where << ": " << what << '\n';
  return 1;
}

int run_script(const std::string& path, const std::vector<std::string>& arguments) try {
  std::ifstream file(path);
  std::string source;
  for (char c = 0; file.get(c);) source += c;
  if (!file.eof()) return fail(path, std::strerror(errno));
  const ast::Program program = parse(source);
  Interpreter().run_body(program, make_globals(arguments));
  return std::cout.flush() ? 0 : fail(path, "cannot write the output");
} catch (const ScriptError& error) {
  return fail(path + ':' + std::to_string(error.line), error.what());
} catch (const std::bad_alloc&) {
  return fail(path, "out of memory");
}

}  // namespace
}  // namespace interpreter

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') {
    std::cerr << "usage: interpreter SCRIPT [ARGUMENT...]\n";
    return 2;
  }
  return interpreter::run_main([&] { return interpreter::run_script(argv[1], {argv + 2, argv + argc}); });
}
