#include <algorithm>

#include "examples/interpreter/run.h"

namespace tern::example_test {
namespace {

// With a bar at the end of each line.
std::string printed(const std::string& source) {
  Outcome outcome = run_source(source);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  std::ranges::replace(outcome.output, '\n', '|');
  return outcome.output;
}

TEST(Interpreter, OperatorsBindAsInC) {
  EXPECT_EQ(
      printed("print([1 + 2 * 3, (1 + 2) * 3, 10 - 3 - 2, -7 % 4, 1 / 4, 1 < 2 == true, true || false && false]);"),
      "[7, 9, 5, -3, 0.25, true, true]|");
  EXPECT_EQ(printed(R"(print([1 <= 1, 1 < 1, 2 > 1, 1 >= 2, "a" < "b", "b" >= "b"]);)"),
            "[true, false, true, false, true, true]|");
}

TEST(Interpreter, OnlyNilAndFalseAreFalse) {
  EXPECT_EQ(printed(R"(print([!nil, !false, !0, !"", ![]]);)"), "[true, true, false, false, false]|");
}

TEST(Interpreter, LogicGivesTheOperandThatDecides) {
  EXPECT_EQ(printed("print([nil || 2, 1 || undefined, nil && undefined, 1 && 2]);"), "[2, 1, nil, 2]|");
}

TEST(Interpreter, StringsAreEqualByValueAndListsByIdentity) {
  EXPECT_EQ(printed(R"(let a = []; print(["ab" == "a" + "b", a == a, a == [], 1 != "1", nil == false]);)"),
            "[true, true, false, true, false]|");
}

TEST(Interpreter, ValuesPrintReadably) {
  EXPECT_EQ(
      printed(R"(class A {} print([1000000, 0.1, floor(-1.5), "a", {"b": [], "a": nil}, len, fn() {}, A, A()]);)"),
      R"([1000000, 0.1, -2, "a", {"a": nil, "b": []}, <len>, <fn>, <A>, <A object>]|)");
}

TEST(Interpreter, ABlockShadowsAndAnAssignmentReachesOut) {
  EXPECT_EQ(printed("let a = 1; let b = 1; { let a = a + 1; b = a = a + 1; } print([a, b]);"), "[1, 3]|");
}

TEST(Interpreter, ElseBelongsToTheNearestIf) {
  EXPECT_EQ(printed("if (true) if (false) print(1); else print(2); if (nil) print(3); else if (0) print(4);"), "2|4|");
}

TEST(Interpreter, LoopsBreakContinueAndReturn) {
  EXPECT_EQ(printed(R"(
    for (let i = 0; i < 9; i = i + 1) { if (i == 1) continue; if (i == 3) break; print(i); }
    for (x in [4, 5, 6, 7]) { if (x == 4) continue; while (true) break; if (x == 6) break; print(x); }
    fn first(list) { while (true) for (x in list) return x; }
    fn nothing() { first([1]); return; }
    print([first([8, 9]), nothing()]);
  )"),
            "0|2|5|[8, nil]|");
}

TEST(Interpreter, AListMayChangeDuringALoopOverIt) {
  EXPECT_EQ(printed("let a = [1]; for (x in a) if (x < 4) a.push(x + 1); for (x in a) print(a.pop());"), "4|3|");
}

TEST(Interpreter, ClosuresShareTheVariablesOfTheCallThatMadeThem) {
  EXPECT_EQ(printed(R"(
    fn counter() { let n = 0; return [fn() { n = n + 1; }, fn() { return n; }]; }
    let a = counter(); let b = counter();
    a[0](); a[0](); b[0]();
    print([a[1](), b[1]()]);
    let each = [];
    for (x in [3, 4]) each.push(fn() { return x; });
    print([each[0](), each[1]()]);
  )"),
            "[2, 1]|[3, 4]|");
}

TEST(Interpreter, MethodsAreInheritedOverriddenAndBound) {
  EXPECT_EQ(printed(R"(
    class A { init(x) { this.x = x; } name() { return "A"; } describe() { return this.name() + this.x; } }
    class B : A { name() { return "B" + super.name(); } }
    class C : B { init() { super.init(3); } name() { return "C" + super.name(); } }
    let b = B(2);
    let bound = b.describe;
    b.x = 5;
    print([A(1).describe(), bound(), C().describe()]);
    b.name = fn() { return "field"; };
    print(bound());
  )"),
            R"(["A1", "BA5", "CBA3"]|field5|)");
}

TEST(Interpreter, ListsAndMapsAreSharedAndChangeInPlace) {
  EXPECT_EQ(printed(R"(
    let list = [1, 2,]; let push = list.push;
    push(3); list[0] = 9;
    print([list.pop(), len(list), list.join("-")]);
    let map = {"b": 1}; let same = map;
    same["a"] = 2;
    print([map.keys(), map["a"], map["z"], map.has("z"), map.remove("b"), map.remove("b"), len(map)]);
  )"),
            R"([3, 2, "9-2"]|[["a", "b"], 2, nil, false, true, false, 1]|)");
}

TEST(Interpreter, StringsSplitIndexAndConvert) {
  EXPECT_EQ(
      printed(
          R"(print(["a, b, ".split(", "), "abc"[1], len("é"), number("-1.5"), string(2) + 3]); print("\t\"#\\\n");)"),
      "[[\"a\", \"b\", \"\"], \"b\", 2, -1.5, \"23\"]|\t\"#\\||");
}

TEST(Interpreter, AScriptGetsItsArguments) {
  EXPECT_EQ(run_interpreter("test.script 1 'two words'", "", "print(arguments);").output, "[\"1\", \"two words\"]\n");
}

TEST(Interpreter, TakesAByteOrderMarkCrlfAndAnEmptyScript) {
  EXPECT_EQ(printed("\xEF\xBB\xBF# One.\r\nprint(1);\r\nprint(2); # Two."), "1|2|");
  EXPECT_EQ(printed(""), "");
}

TEST(Interpreter, RecursesEightHundredCallsDeep) {
  EXPECT_EQ(printed("fn sum(n) { if (n == 0) return 0; return n + sum(n - 1); } print(sum(800));"), "320400|");
}

}  // namespace
}  // namespace tern::example_test
