// The collector reads whole, aligned words. A Ptr that lies anywhere else stops the program at its first store.
#include <gtest/gtest.h>

#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <thread>

#include "tern/tern.h"

namespace tern {
namespace {

constexpr char kReport[] = "not aligned to 8 bytes.*#pragma pack.*placement new";

// GCC refuses a packed struct with a Ptr for a member, but does not look into a wrapper.
template <typename T>
struct Wrapped {
  T value;
};
#pragma pack(push, 4)
template <typename T>
struct Packed {
  int key = 0;
  Wrapped<T> wrapped{};
};
#pragma pack(pop)

template <typename T>
struct alignas(8) Entry : Packed<T> {};

struct Buffer {
  alignas(8) std::byte bytes[32];
};

class AlignmentDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

#define EXPECT_STOP(...) EXPECT_EXIT((__VA_ARGS__), testing::ExitedWithCode(2), kReport)

// The barrier has least to do for a slot whose neighbour has just been stored to.
void store_after_a_neighbour(Buffer& buffer, size_t offset) {
  const Ptr<int> value = make<int>(1);
  new (buffer.bytes + 16) Ptr<int>(value);
  new (buffer.bytes + offset) Ptr<int>(value);
}

TEST_F(AlignmentDeathTest, EveryOffsetWithinAWordStops) {
  for (size_t offset = 1; offset < 8; ++offset) {
    Buffer local;
    EXPECT_STOP(store_after_a_neighbour(local, offset)) << offset;
    EXPECT_STOP(store_after_a_neighbour(*make<Buffer>(), offset)) << offset;
  }
}

TEST_F(AlignmentDeathTest, UnmanagedMemoryStops) {
  static Buffer global;
  EXPECT_STOP(store_after_a_neighbour(global, 4));
  EXPECT_STOP(store_after_a_neighbour(*std::make_unique<Buffer>(), 4));
}

TEST_F(AlignmentDeathTest, AGoroutinesStackStops) {
  EXPECT_STOP(run([] {
    Buffer local;
    store_after_a_neighbour(local, 4);
  }));
}

TEST_F(AlignmentDeathTest, AResultOfMakeThatIsBuiltInPlaceStops) {
  Buffer local;
  EXPECT_STOP(new (local.bytes + 4) Ptr<int>(make<int>(1)));
  EXPECT_STOP(new (make<Buffer>()->bytes + 4) Ptr<int>(make<int>(1)));
}

TEST_F(AlignmentDeathTest, WhateverHoldsAPtrStopsInAPackedStruct) {
  EXPECT_STOP(make<Entry<Ptr<int>>>()->wrapped.value = make<int>(1));
  EXPECT_STOP(make<Entry<AtomicPtr<int>>>()->wrapped.value = make<int>(1));
  EXPECT_STOP(make<Entry<Weak<int>>>()->wrapped.value = make<int>(1));
  EXPECT_STOP(make<Entry<Vector<int>>>()->wrapped.value.push_back(1));
  EXPECT_STOP(make<Entry<Map<int, int>>>()->wrapped.value[1] = 1);
  EXPECT_STOP(make<Entry<Slice<int>>>()->wrapped.value = Slice<int>(1));
  EXPECT_STOP(make<Entry<String>>()->wrapped.value = "text");
  EXPECT_STOP(make<Entry<Function<void()>>>()->wrapped.value = [] {});
  EXPECT_STOP(make<Entry<Pool<int>>>()->wrapped.value.put(make<int>(1)));
  EXPECT_STOP(make<Entry<Chan<int>>>()->wrapped.value = Chan<int>(1));
}

TEST_F(AlignmentDeathTest, TheReportNamesTheStore) {
  Entry<Ptr<int>> entry;
  const std::string place = "alignment_test.cc:" + std::to_string(__LINE__ + 1) + ": ";
  const auto store = [&] { entry.wrapped.value = make<int>(1); };
  EXPECT_EXIT(store(), testing::ExitedWithCode(2), place);
}

TEST(Alignment, APtrAtAnyWholeWordOfABufferWorks) {
  const Ptr<Buffer> buffer = make<Buffer>();
  Weak<int> watched;
  std::thread([&] { watched = *new (buffer->bytes + 8) Ptr<int>(make<int>(7)); }).join();
  collect();
  EXPECT_FALSE(watched.expired());
}

}  // namespace
}  // namespace tern
