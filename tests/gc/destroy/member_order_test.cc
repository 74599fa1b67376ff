// An element of a Slice or a Chan can use its own Function in its destructor, though that leads back to the container.
#include <gtest/gtest.h>

#include <utility>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

constexpr long kCycles = 1000;
std::atomic<long> used_whole = 0;

struct Witness {
  Witness() = default;
  Witness(const Witness&) = default;
  ~Witness() { static_cast<volatile bool&>(is_whole) = false; }
  void use() const { used_whole += static_cast<const volatile bool&>(is_whole) ? 1 : 0; }

  bool is_whole = true;
};

struct Closer {
  Closer() = default;
  Closer(Closer&&) noexcept = default;
  ~Closer() {
    if (on_close) on_close();
  }
  Function<void()> on_close;
};

long whole_uses_of(void (*make_cycle)()) {
  used_whole = 0;
  without_a_trace([&] {
    for (long i = 0; i < kCycles; ++i) make_cycle();
  });
  collect_thoroughly();
  return used_whole;
}

TEST(MemberOrder, ASliceGoesBeforeTheFunctionsOfItsElements) {
  const auto make_cycle = [] {
    const Slice<Closer> slice(1);
    slice[0].on_close = [self = &slice[0], witness = Witness()] { keep_alive(self), witness.use(); };
  };
  EXPECT_EQ(whole_uses_of(make_cycle), kCycles);
}

TEST(MemberOrder, AChanGoesBeforeTheFunctionsOfItsValues) {
  const auto make_cycle = [] {
    const Chan<Closer> chan(1);
    Closer closer;
    closer.on_close = [chan, witness = Witness()] { witness.use(); };
    chan.send(std::move(closer));
  };
  EXPECT_EQ(whole_uses_of(make_cycle), kCycles);
}

}  // namespace
}  // namespace tern::test
