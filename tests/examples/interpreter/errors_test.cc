#include "examples/interpreter/run.h"

namespace tern::example_test {
namespace {

void expect_error(const std::string& source, const std::string& message, int line = 1) {
  SCOPED_TRACE(source.substr(0, 100));
  const Outcome outcome = run_source(source);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.errors, "test.script:" + std::to_string(line) + ": " + message + "\n");
}

std::string repeat(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST(InterpreterErrors, NameABadToken) {
  expect_error("1;\r\n# Two.\r\n@", "unexpected character '@'", 3);
  expect_error(std::string("1;\0", 3), "unexpected byte 0");
  expect_error("\xFF\xFE", "unexpected byte 255");
  expect_error("\"one\ntwo\";", "the string does not end on its line");
  expect_error("\"one\\", "the string does not end on its line");
  expect_error(R"("\q";)", R"(a string's escapes are \n, \t, \" and \\)");
  expect_error(repeat("9", 400) + ";", "the number is out of range");
}

TEST(InterpreterErrors, SayWhatTheSyntaxNeeds) {
  expect_error("let a = 1;\nlet if = 2;", "expected a name, but found 'if'", 2);
  expect_error("print(1 2);", "expected ')', but found '2'");
  expect_error("1 + ;", "expected an expression, but found ';'");
  expect_error("fn f() {\n1;\n", "expected '}', but found the end of the script", 2);
  expect_error("f() = 1;", "only a variable, a field or an element can be assigned to");
  expect_error("class A { f() { this = 1; } }", "only a variable, a field or an element can be assigned to");
}

TEST(InterpreterErrors, RefuseAKeywordOutOfItsPlace) {
  expect_error("return;", "'return' is outside a function");
  expect_error("while (true) { fn f() { break; } }", "'break' is outside a loop");
  expect_error("while (false) {} continue;", "'continue' is outside a loop");
  expect_error("this;", "'this' is outside a class");
  expect_error("class A { f() { super.f(); } }", "'super' is outside a class with a base");
}

TEST(InterpreterErrors, OfSyntaxComeBeforeAnythingRuns) {
  EXPECT_EQ(run_source("print(1); print(;").output, "");
  EXPECT_EQ(run_source("print(1); print(a);").output, "1\n");
}

TEST(InterpreterErrors, AtRunTimeGiveTheInnermostLine) {
  expect_error("fn f() {\n  return 1 +\n    a;\n}\nf();", "'a' is not defined", 3);
  expect_error("\n[].pop();", "the list is empty", 2);
}

TEST(InterpreterErrors, NameAValueOfTheWrongKind) {
  expect_error("1 + nil;", "expected a number, but got nil");
  expect_error("\"a\" < 1;", "expected a string, but got a number");
  expect_error("[]();", "expected a function, but got a list");
  expect_error("true.a = 1;", "expected an object, but got a boolean");
  expect_error("for (x in {}) {}", "expected a list, but got a map");
  expect_error("let map = {1: 2};", "expected a string, but got a number");
  expect_error("nil[0];", "cannot index nil");
  expect_error("\"a\"[0] = 1;", "cannot assign to an element of a string");
  expect_error("len(1);", "a number has no length");
  expect_error("class A : print {}", "a base must be a class, not a function");
}

TEST(InterpreterErrors, NameWhatIsMissing) {
  expect_error("a = 1;", "'a' is not defined");
  expect_error("class A {} A().b;", "A has no field or method 'b'");
  expect_error("class A {} class B : A { init() { super.init(); } } B();", "A has no method 'init'");
  expect_error("[].sort();", "a list has no method 'sort'");
  expect_error("fn f(a) {} f();", "f takes 1 argument, but got 0");
  expect_error("class A {} A(1);", "A takes 0 arguments, but got 1");
}

TEST(InterpreterErrors, RefuseAValueOutOfRange) {
  for (const std::string index : {"-1", "0.5", "2"})
    expect_error("[1, 2][" + index + "];", "there is no index " + index);
  expect_error("[][0] = 1;", "there is no index 0");
  expect_error("1 / 0;", "division by zero");
  expect_error("1 % 0;", "division by zero");
  expect_error("number(\"12x\");", "'12x' is not a number");
  expect_error("\"a\".split(\"\");", "the separator is empty");
}

TEST(InterpreterErrors, StopDeepCodeBeforeTheStackOverflows) {
  for (const char* piece : {"(", "[", "{", "-", "1+", "a=", "a.", "if(a)", "fn(){", "class A{f(){"}) {
    expect_error(repeat(piece, 100'000), "the code nests more than 100 levels deep");
  }
}

TEST(InterpreterErrors, StopEndlessRecursionBeforeTheStackOverflows) {
  const std::string message = "calls nest too deeply: at most 2500 statements and expressions may be under way";
  expect_error("fn f() { f(); } f();", message);
  expect_error("class A { init() { A(); } } A();", message);
  expect_error("fn f() { " + repeat("print(", 40) + "f()" + repeat(")", 40) + "; } f();", message);
  expect_error("let a = []; a.push(a); print(a);", "cannot print a value that nests more than 100 levels deep");
}

TEST(InterpreterErrors, ExplainABadCommandLine) {
  const auto failure = [](const std::string& arguments) {
    const Outcome outcome = run_interpreter(arguments, "", "print(1);");
    return std::to_string(outcome.status) + " " + outcome.errors;
  };
  EXPECT_EQ(failure(""), "2 usage: interpreter SCRIPT [ARGUMENT...]\n");
  EXPECT_EQ(failure("missing"), "1 missing: No such file or directory\n");
  EXPECT_EQ(failure("."), "1 .: Is a directory\n");
  EXPECT_EQ(failure("test.script >/dev/full"), "1 test.script: cannot write the output\n");
}

}  // namespace
}  // namespace tern::example_test
