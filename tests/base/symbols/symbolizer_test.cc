#include "tern/base/symbolizer.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tern/base/fiber.h"
#include "tern/base/internal/os.h"
#include "tern/base/sanitizer.h"

namespace tern::base {
namespace {

namespace fs = std::filesystem;
using testing::EndsWith;

// A call that a library made from an inlined function.
struct Call {
  explicit Call(const fs::path& path) : library(dlopen(path.c_str(), RTLD_NOW)) {
    static Call* current;
    current = this;
    const auto note = [](int line) {
      current->address = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1;
      current->inner_line = line;
    };
    outer_line = reinterpret_cast<int (*)(void (*)(int))>(dlsym(library, "library_function"))(note);
  }
  ~Call() { dlclose(library); }

  void* library;
  uintptr_t address = 0;
  int inner_line = 0;
  int outer_line = 0;
};

class Symbols : public testing::Test {
 protected:
  std::span<SourceFrame> at(uintptr_t address) { return symbolizer.at(address, buffer_); }

  void expect_both_frames(const Call& call) {
    const std::span frames = at(call.address);
    ASSERT_EQ(frames.size(), 2U);
    EXPECT_STREQ(frames[0].function, "inlined_in_library");
    EXPECT_EQ(frames[0].line, call.inner_line);
    EXPECT_EQ(frames[0].offset, 0U);
    EXPECT_STREQ(frames[1].function, "library_function");
    EXPECT_EQ(frames[1].line, call.outer_line);
    EXPECT_EQ(frames[1].offset,
              call.address + 1 - reinterpret_cast<uintptr_t>(dlsym(call.library, "library_function")));
    for (const SourceFrame& frame : frames) EXPECT_THAT(frame.file, EndsWith("tests/base/symbols/library.cc"));
  }

  fs::path copy_of(const fs::path& library) {
    fs::create_directories(directory_);
    fs::path copy = directory_ / "library.so";
    fs::remove(copy);
    fs::copy_file(library, copy);
    return copy;
  }

  void TearDown() override {
    symbolizer.clear();
    fs::remove_all(directory_);
  }

  Symbolizer symbolizer;

 private:
  std::array<SourceFrame, 8> buffer_;
  fs::path directory_ = fs::temp_directory_path() / ("tern-symbols-" + std::to_string(os_thread_id()));
};

TEST_F(Symbols, AnInlinedCallHasAFrameOfItsOwn) {
  for (const char* const library : {LIBRARY, LIBRARY_OLD_AND_COMPRESSED, LIBRARY_WITH_DEBUG_FILE}) {
    SCOPED_TRACE(library);
    expect_both_frames(Call(library));
  }
}

TEST_F(Symbols, WithoutRoomTheOutermostFrameIsKept) {
  const Call call(LIBRARY);
  SourceFrame frame;
  symbolizer.at(call.address, {&frame, 1});
  EXPECT_STREQ(frame.function, "library_function");
  EXPECT_EQ(frame.line, call.outer_line);
}

TEST_F(Symbols, AStrippedLibraryHasTheNamesThatItExports) {
  const Call call(copy_of(LIBRARY_WITH_DEBUG_FILE));
  const std::span frames = at(call.address);
  ASSERT_EQ(frames.size(), 1U);
  EXPECT_STREQ(frames[0].function, "library_function");
  EXPECT_EQ(frames[0].file, nullptr);
}

TEST_F(Symbols, AVariableHasANameAndOtherMemoryHasNone) {
  const Call call(LIBRARY);
  const SourceFrame inside = at(reinterpret_cast<uintptr_t>(dlsym(call.library, "library_variable")) + 16).back();
  EXPECT_STREQ(inside.function, "library_variable");
  EXPECT_EQ(inside.offset, 17U);
  EXPECT_EQ(at(reinterpret_cast<uintptr_t>(&call)).back().function, nullptr);
  EXPECT_EQ(at(0).back().function, nullptr);
}

TEST_F(Symbols, AFileThatWasReplacedLendsNoNames) {
  const Call call(copy_of(LIBRARY));
  copy_of(LIBRARY_OLD_AND_COMPRESSED);
  EXPECT_EQ(at(call.address).back().function, nullptr);
}

TEST_F(Symbols, NoDescriptorIsKept) {
  const auto count = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = count();
  expect_both_frames(Call(LIBRARY_WITH_DEBUG_FILE));
  EXPECT_EQ(count(), before);
}

TEST_F(Symbols, TheSharedOnesAreDroppedWithTheLastHold) {
  const fs::path path = copy_of(LIBRARY);
  const Call call(path);
  const auto is_named = [&] {
    SourceFrame frame;
    return SharedSymbolizer().at(call.address, {&frame, 1}).back().function != nullptr;
  };
  std::optional<SharedSymbolizer> hold(std::in_place);
  EXPECT_TRUE(is_named());
  fs::remove(path);
  EXPECT_TRUE(is_named());
  hold.reset();
  EXPECT_FALSE(is_named());
}

TEST_F(Symbols, TheCallerNeedsLittleStack) {
  if (is_sanitized()) GTEST_SKIP() << "a sanitizer must be told of another stack";
  constexpr ptrdiff_t kAllowed = 24 << 10;  // Half of what the smallest goroutine has.
  const Call call(LIBRARY);
  auto look_up = [&] { at(call.address); };
  std::vector stack(size_t{1} << 20, std::byte{1});
  const auto run = [](void* erased) { (*static_cast<decltype(look_up)*>(erased))(); };
  call_on_stack(stack.data() + stack.size(), run, &look_up);
  EXPECT_LT(stack.end() - std::ranges::find_if(stack, [](std::byte byte) { return byte != std::byte{1}; }), kAllowed);
  expect_both_frames(call);
}

TEST_F(Symbols, AShortageIsNotRemembered) {
  if (is_sanitized()) GTEST_SKIP() << "a sanitizer needs descriptors and memory of its own";
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS}) {
    const Call call(resource == RLIMIT_AS ? LIBRARY_OLD_AND_COMPRESSED : LIBRARY);
    rlimit before{};
    getrlimit(resource, &before);
    const rlimit none{0, before.rlim_max};
    setrlimit(resource, &none);
    void* hoard = nullptr;
    while (void* const block = resource == RLIMIT_AS ? std::malloc(512) : nullptr) {
      *static_cast<void**>(block) = std::exchange(hoard, block);
    }
    const SourceFrame starved = at(call.address).back();
    setrlimit(resource, &before);
    while (hoard != nullptr) std::free(std::exchange(hoard, *static_cast<void**>(hoard)));

    EXPECT_EQ(starved.file, nullptr);
    while (at(call.address).back().file == nullptr) std::this_thread::yield();
    expect_both_frames(call);
  }
}

}  // namespace
}  // namespace tern::base
