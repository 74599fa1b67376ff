// A parser under test. libFuzzer drives it in fuzzer.cc, and seeded mutations in fuzz_test.cc.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tern::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  const char* name;
  // Any input must end in a result or in the parser's own kind of error. Anything that this throws is a fault.
  void (*check)(std::string_view input);
  Seeds (*seeds)();
  int quick_runs = 10'000;  // As many as take well under a second.
};

inline std::vector<Target>& targets() {
  static std::vector<Target> all;
  return all;
}

// For the initialiser of a global.
inline bool add(std::initializer_list<Target> more) {
  targets().insert(targets().end(), more);
  return true;
}

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken promise: ") + promise);
}

}  // namespace tern::fuzz
