// libFuzzer's entry. TERN_FUZZ names the target; without it, this lists them. The last argument is the directory of the
// corpus, where the seeds go, or else an input to replay.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "fuzz/registry.h"

namespace {

const tern::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const char* const variable = std::getenv("TERN_FUZZ");
  const std::string_view name = variable != nullptr ? variable : "";
  const auto& targets = tern::fuzz::targets();
  const auto found = std::ranges::find(targets, name, &tern::fuzz::Target::name);
  if (found == targets.end()) {
    for (const auto& target : targets) std::puts(target.name);
    std::exit(name.empty() ? 0 : 2);
  }
  chosen = &*found;
  if (const std::filesystem::path corpus = (*argv)[*argc - 1]; std::filesystem::is_directory(corpus)) {
    int number = 0;
    for (const std::string& seed : chosen->seeds()) std::ofstream(corpus / ("seed" + std::to_string(++number))) << seed;
  }
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->check({reinterpret_cast<const char*>(data), size});
  return 0;
}
