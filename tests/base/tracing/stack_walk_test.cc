#include "tern/base/stack_walk.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>
#include <sys/time.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <random>
#include <regex>
#include <sstream>
#include <thread>
#include <vector>

#include "tern/base/backtrace.h"
#include "tern/base/cpu_sampler.h"
#include "tern/base/process.h"
#include "tern/base/sanitizer.h"

namespace tern::base {
namespace {

struct Frames {
  std::span<const uintptr_t> all() const { return std::span(addresses).first(count); }

  std::array<uintptr_t, 256> addresses{};
  size_t count = 0;
};

// The model: libgcc's unwinder, from the frame that a signal interrupted.
Frames frames_by_libgcc() {
  Frames frames;
  const auto add = [](_Unwind_Context* frame, void* erased) {
    Frames& found = *static_cast<Frames*>(erased);
    int interrupted = 0;
    const uintptr_t address = _Unwind_GetIPInfo(frame, &interrupted);
    if (interrupted != 0) found.count = 0;
    if (address != 0) found.addresses[found.count++] = address - (interrupted != 0 ? 0 : 1);
    return found.count < found.addresses.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(add, &frames);
  return frames;
}

// Frames of each shape that compilers make, and calls into libc, libm, libstdc++ and the vDSO.
[[gnu::noinline]] double wander(std::mt19937& random, int depth);

[[gnu::noinline]] double with_alloca(std::mt19937& random, int depth) {
  auto* const room = static_cast<char*>(__builtin_alloca(1 + random() % 9000));
  escape(room);
  return wander(random, depth) + 1;
}

[[gnu::noinline]] double realigned(std::mt19937& random, int depth) {
  alignas(256) char aligned[300];
  escape(aligned);
  escape(__builtin_alloca(1 + random() % 100));
  return wander(random, depth) + 2;
}

double wander(std::mt19937& random, int depth) {
  if (depth-- == 0) return std::sin(static_cast<double>(now()));
  switch (random() % 5) {
    case 0:
      return with_alloca(random, depth) * 2;
    case 1:
      return realigned(random, depth) * 3;
    case 2:
      return static_cast<double>((std::ostringstream() << wander(random, depth)).str().size());
    case 3:
      return std::regex_match(std::to_string(random() % 1000), std::regex("[0-9]+")) ? wander(random, depth) + 4 : 0;
    default:
      std::array<int, 3> values{3, 1, 2};
      qsort(values.data(), values.size(), sizeof(int), [](const void* a, const void* b) { return memcmp(a, b, 4); });
      return wander(random, depth) + values[0];
  }
}

TEST(StackWalk, AgreesWithLibgccWhereverASignalStrikes) {
  if (is_sanitized()) GTEST_SKIP() << "a sanitizer runs the handler later, or from code without tables";
  static std::atomic<int> samples = 0;
  static std::atomic<int> differences = 0;
  frames_by_libgcc();  // Its first call sets it up.
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    Frames own;
    own.count = capture_interrupted_stack(own.addresses, context);
    differences += std::ranges::equal(own.all(), frames_by_libgcc().all()) ? 0 : 1;
    ++samples;
  };
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 150}, {0, 150}};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (std::mt19937 random(1); samples < 5000;) wander(random, 8);
  std::signal(SIGALRM, SIG_IGN);
  // A prologue that realigns the stack keeps its frame in a scratch register for a few instructions.
  EXPECT_LE(differences, samples / 200);
}

TEST(StackWalk, ProvesThatAThreadIsOnItsOwnStack) {
  const auto check = [] {
    const Frame here = Frame::here();
    const LiveFrames live = find_live_frames(here, {here.sp - 4096, here.sp + (1 << 20)});
    EXPECT_TRUE(live.are_all);
    EXPECT_EQ(live.low, here.sp);
  };
  check();
  std::thread([&] {
    note_thread_entry();
    check();
  }).join();
}

TEST(StackWalk, EndsOnAnyDamage) {
  Frames real;
  real.count = capture_stack(real.addresses);
  std::mt19937_64 random(2);
  std::vector<uintptr_t> stack(512);
  const auto any_word = [&]() -> uintptr_t {
    const auto on_stack = reinterpret_cast<uintptr_t>(&stack[random() % stack.size()]);
    const uintptr_t words[] = {random(), random() % 5000, on_stack, real.all()[random() % (real.count - 1)] + 1,
                               reinterpret_cast<uintptr_t>(&qsort) + random() % 100'000};
    return words[random() % std::size(words)];
  };
  const StackBounds bounds{reinterpret_cast<std::byte*>(stack.data()), reinterpret_cast<std::byte*>(&stack.back())};
  int proofs = 0;
  for (int round = 0; round < 2000; ++round) {
    std::ranges::generate(stack, any_word);
    Frames found;
    EXPECT_GE(capture_stack(found.addresses, bounds.low), 1U);
    proofs += is_innermost_context(bounds.low, bounds) ? 1 : 0;
  }
  EXPECT_EQ(proofs, 0);
}

// Some builds of libgcc take it.
TEST(StackWalk, TakesNoLockOfTheLoaders) {
  size_t frames = 0;
  dl_iterate_phdr(
      [](dl_phdr_info*, size_t, void* count) {
        std::thread([&] {
          Frames own;
          *static_cast<size_t*>(count) = capture_stack(own.addresses);
        }).join();
        return 1;
      },
      &frames);
  EXPECT_GE(frames, 3U);
}

TEST(StackWalk, TheCpuSamplerSurvivesLoadingAndThrowing) {
  static StackTable table;
  static std::atomic<int> samples = 0;
  CpuSampler sampler(table, 100 * kMicrosecond, [](std::string_view&) { return ++samples, false; });
  sampler.follow_threads();
  for (const Nanos end = thread_cpu_time() + kSecond; thread_cpu_time() < end || samples < 60;) {
    dlclose(dlopen("libresolv.so.2", RTLD_NOW));
    for (int i = 0; i < 20; ++i) EXPECT_THROW(std::stoi("none"), std::invalid_argument);
  }
  int64_t whole = 0;
  int64_t all = 0;
  // Stacks, not periods: on a busy machine one signal can stand for half of those, and a library's _init has no tables.
  table.for_each([&](const StackRecord& record) {
    if (record.counters[0] == 0) return;
    ++all;
    whole += record.frames().size() >= 8 ? 1 : 0;
  });
  EXPECT_GT(whole, all * 3 / 4);
}

}  // namespace
}  // namespace tern::base
