#include "examples/interpreter/run.h"

namespace tern::example_test {
namespace {

struct Script {
  const char* name;
  int size;
  long checksum;
};

void PrintTo(const Script& script, std::ostream* out) { *out << script.name; }

constexpr Script kScripts[] = {
    {"calls", 20, 6765},
    {"trees", 10, 7918},
    {"closures", 500, 523030074},
    {"objects", 20, 572191213},
    {"documents", 1100, 783120579},
    {"persistent", 1500, 40736},
    {"cyclic_closures", 2000, 642471011},
    {"cyclic_objects", 200, 195400103},
};

Outcome run_script(const std::string& name, int size, const std::string& settings = "") {
  Outcome outcome = run_interpreter("'" SCRIPTS_DIRECTORY "/" + name + ".script' " + std::to_string(size), settings);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  return outcome;
}

class InterpreterScript : public testing::TestWithParam<Script> {
 protected:
  static void expect_checksum(const std::string& settings) {
    const auto [name, size, checksum] = GetParam();
    EXPECT_EQ(run_script(name, size, settings).output, "checksum=" + std::to_string(checksum) + "\n");
  }
};

TEST_P(InterpreterScript, PrintsItsChecksum) { expect_checksum(""); }

TEST_P(InterpreterScript, PrintsItsChecksumWhileTheCollectorChecksItself) {
  expect_checksum("GOGC=1 GODEBUG=gccheckmark=1,clobberfree=1");
}

INSTANTIATE_TEST_SUITE_P(Each, InterpreterScript, testing::ValuesIn(kScripts));

// At `size` a script drops some 35 MB, enough for the heap to settle. If that stayed, the longer run would take over
// five times as much memory; half as much again allows for the timing of cycles on a busy machine.
void expect_flat(const std::string& name, int size) {
  const long shorter = run_script(name, size).peak_kibibytes;
  const long longer = run_script(name, 10 * size).peak_kibibytes;
  EXPECT_LT(longer, shorter * 3 / 2);
}

TEST(InterpreterMemory, StaysFlatWhileClosuresCaptureThemselves) { expect_flat("cyclic_closures", 40'000); }

TEST(InterpreterMemory, StaysFlatWhileObjectsPointAtEachOther) { expect_flat("cyclic_objects", 2'000); }

}  // namespace
}  // namespace tern::example_test
