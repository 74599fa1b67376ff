// Any type can be managed, and Ptr behaves as a pointer.
#include <sys/resource.h>

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <stdexcept>
#include <tuple>
#include <unordered_set>
#include <variant>

#include "helpers/collector.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/atomic_ptr.h"

namespace tern::test {
namespace {

static_assert(sizeof(Ptr<Box>) == sizeof(void*) && std::is_trivially_destructible_v<Ptr<Box>>);
static_assert(!std::is_trivially_copy_constructible_v<Ptr<Box>> && !std::is_trivially_copy_assignable_v<Ptr<Box>>);
static_assert(!std::is_trivially_move_constructible_v<Ptr<Box>> && !std::is_trivially_move_assignable_v<Ptr<Box>>);

union Either {
  long number;
  Ptr<Box> box;
};
static_assert(gc::kPointerFree<int> && gc::kPointerFree<std::array<char, 9>> && gc::kPointerFree<double[3]>);
static_assert(!gc::kPointerFree<AtomicPtr<Box>> && !gc::kPointerFree<std::optional<Ptr<Box>>> &&
              !gc::kPointerFree<std::variant<long, Ptr<Box>>> && !gc::kPointerFree<std::array<Ptr<Box>, 2>> &&
              !gc::kPointerFree<std::pair<int, Ptr<Box>>> && !gc::kPointerFree<std::tuple<Ptr<Box>>> &&
              !gc::kPointerFree<Either>);

struct Left {
  virtual ~Left() = default;
  long left = 1;
};
struct Shared {
  Ptr<Box> box;
};
struct Right : virtual Shared {
  virtual long answer() const { return 0; }
};
struct Both : Left, Right {
  long answer() const override { return box->value; }
};

TEST(Make, TakesConstructorOrAggregateArguments) {
  EXPECT_EQ(*make<std::string>(3U, 'x'), "xxx");
  EXPECT_EQ(make<Box>(4, make<Box>(5))->next->value, 5);
  EXPECT_EQ(**make<std::unique_ptr<int>>(std::make_unique<int>(6)), 6);
  EXPECT_EQ(*make<const int>(7), 7);
  EXPECT_EQ(*make<int>(), 0);
}

TEST(Make, GivesZeroedMemoryWhereOthersDied) {
  struct Lazy {
    Lazy() {}  // NOLINT(modernize-use-equals-default): it must not value-initialise.
    void* word;
  };
  for (int i = 0; i < 2'000'000; ++i) {
    const Ptr<Lazy> lazy = make<Lazy>();
    ASSERT_EQ(base::racy_load(lazy.get()), 0U);
    lazy->word = &i;
  }
  EXPECT_GT(mem_stats().num_gc, 0U);
}

template <size_t kAlignment, size_t kSize>
void expect_aligned() {
  struct alignas(kAlignment) Aligned {
    Ptr<Box> box;
    char bytes[kSize];
  };
  for (int i = 0; i < 5; ++i) {
    const Ptr<Aligned> object = make<Aligned>();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(object.get()) % kAlignment, 0U);
    Hidden box;
    without_a_trace([&] { box = Hidden((object->box = make<Box>()).get()); });
    collect();
    EXPECT_TRUE(box.is_allocated());
  }
}

TEST(Make, ValueInitialisesPlainDataOfAnySize) {
  struct Selector {
    long Box::* member;
  };
  using Small = std::array<long, 16>;
  using Large = std::array<long, 1000>;
  static_assert(gc::ValueIsZeroBytes<Small> && !gc::ValueIsZeroBytes<Large> && !gc::ValueIsZeroBytes<Selector>);
  EXPECT_EQ(make<Selector>()->member, nullptr);
  for (int i = 0; i < 5000; ++i) {
    const Ptr<Small> small = make<Small>();
    const Ptr<Large> large = make<Large>();
    ASSERT_TRUE(*small == Small{} && *large == Large{});
    small->fill(-1);
    large->fill(-1);
  }
}

TEST(Make, HonoursOverAlignment) {
  expect_aligned<64, 70>();
  expect_aligned<4096, 5000>();
  expect_aligned<65536, 1>();
}

TEST(Make, ThrowsBadAllocWhenACollectionMakesNoRoom) {
  EXPECT_THROW(gc::allocate_array<char>(size_t{1} << 45), std::bad_alloc);
  EXPECT_GT(mem_stats().num_gc, 0U);
  EXPECT_THROW(gc::allocate_array<long>(SIZE_MAX / 4), std::bad_array_new_length);
  EXPECT_EQ(make<Box>(1)->value, 1);
}

TEST(Ptr, ComparesHashesAndMoves) {
  Ptr<Box> a = make<Box>(1);
  Ptr<Box> b = make<Box>(2);
  const Ptr<const Box> same = a;
  EXPECT_EQ(a, same);
  EXPECT_NE(a, b);
  EXPECT_EQ(a < b, a.get() < b.get());
  EXPECT_EQ((std::unordered_set<Ptr<Box>>{a, b, a, nullptr}).size(), 3U);
  swap(a, b);
  EXPECT_EQ(b, same);
  a = std::move(b);
  EXPECT_EQ(b, nullptr);  // NOLINT(bugprone-use-after-move): a move nulls its source.
  EXPECT_EQ(const_pointer_cast<Box>(same), a);
}

TEST(Ptr, ToASecondOrVirtualBaseKeepsTheWholeObject) {
  Ptr<Shared> shared;
  Ptr<Right> right;
  without_a_trace([&] {
    shared = make<Both>();
    right = make<Both>();
    right->box = shared->box = make<Box>(42);
  });
  collect_thoroughly();
  EXPECT_EQ(mem_stats().destructors_run, 0U);
  EXPECT_EQ(right->answer(), 42);
  EXPECT_EQ(dynamic_pointer_cast<Left>(right)->left, 1);
  EXPECT_EQ(dynamic_pointer_cast<Right>(make<Left>()), nullptr);
  EXPECT_EQ(static_pointer_cast<Both>(right)->box, shared->box);
}

TEST(Ptr, InAVariantOrAnOptionalIsTraced) {
  struct Holder {
    std::variant<long, Ptr<Box>> variant = 1L;
    std::optional<Ptr<Box>> optional;
  };
  const Ptr<Holder> holder = make<Holder>();
  collect();
  Hidden first;
  Hidden second;
  without_a_trace([&] {
    first = Hidden(holder->variant.emplace<1>(make<Box>()).get());
    second = Hidden(holder->optional.emplace(make<Box>()).get());
  });
  collect();
  EXPECT_TRUE(first.is_allocated() && second.is_allocated());
}

template <size_t kSize>
void expect_traced_in_bytes(void (*cycle)()) {
  struct Bytes {
    alignas(8) std::byte raw[kSize];
  };
  static_assert(gc::kPointerFree<Bytes>);
  const Ptr<Bytes> buffer = make<Bytes>();
  collect();
  Hidden box;
  without_a_trace([&] { box = Hidden((new (buffer->raw + kSize - 8) Ptr<Box>(make<Box>()))->get()); });
  for (int i = 0; i < 3; ++i) {
    (i == 0 ? cycle : collect)();
    EXPECT_TRUE(box.is_allocated()) << kSize << " bytes, cycle " << i;
  }
}

TEST(Ptr, ConstructedInAByteBufferIsTraced) {
  expect_traced_in_bytes<64>(collect);
  expect_traced_in_bytes<2048>(gc::testing::collect_minor);
  expect_traced_in_bytes<100'000>(collect);
}

TEST(Collect, FreesCyclesAndIgnoresPointerFreeData) {
  Hidden ring;
  Hidden pointee;
  Ptr<uintptr_t> number;
  without_a_trace([&] {
    const Ptr<Box> a = make<Box>();
    a->next = make<Box>(2, a);
    ring = Hidden(a.get());
    pointee = Hidden(make<Box>().get());
    number = make<uintptr_t>(reinterpret_cast<uintptr_t>(pointee.reveal<Box>()));
  });
  collect();
  EXPECT_FALSE(ring.is_allocated());
  EXPECT_FALSE(pointee.is_allocated());
}

TEST(Collect, TracesAVeryLongListAndAVeryWideArray) {
  struct Link {
    Ptr<Link> next;
  };
  constexpr size_t kCount = 1'000'000;
  Ptr<Link> list;
  const Ptr<Ptr<Link>> array = gc::allocate_array<Ptr<Link>>(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    list = make<Link>(list);
    new (array.get() + i) Ptr<Link>(make<Link>());
  }
  collect();
  size_t kept = 0;
  for (const Link* link = list.get(); link != nullptr; link = link->next.get()) kept += gc::testing::is_marked(link);
  for (size_t i = 0; i < kCount; ++i) kept += gc::testing::is_marked(array.get()[i].get());
  EXPECT_EQ(kept, 2 * kCount);
  EXPECT_NEAR(mem_stats().heap_live, kCount * 40, kCount);
}

// As a cycle starts, a thread may have a fresh run of one type and an unmarked one of another.
TEST(Make, AMemberThatIsMadeInPlaceIsKeptWhileCyclesStart) {
  struct Holder {
    Ptr<Box> box = make<Box>(42);
    Ptr<Holder> next;
    char data[100];
  };
  const ConstantCollection collection;
  for (int round = 0; round < (base::is_sanitized() ? 3 : 150); ++round) {
    Ptr<Holder> head;
    for (int i = 0; i < 50'000; ++i) {
      const Ptr<Holder> holder = make<Holder>();
      holder->next = std::exchange(head, holder);
    }
    for (const Holder* holder = head.get(); holder != nullptr; holder = holder->next.get()) {
      ASSERT_TRUE(gc::testing::is_allocated(holder->box.get()) && holder->box->value == 42);
    }
  }
}

// A thread that waits in libc during a handshake keeps one slot of each run, with its gap in it.
TEST(Make, ASlotThatWasNeverUsedIsNotTakenForAnObject) {
  static std::atomic<long> alive;
  struct Token {
    Token() { ++alive; }
    ~Token() { --alive; }
  };
  using Texts = std::vector<std::pair<Ptr<int>, std::string>>;
  const auto make_both = [] { return std::pair(make<Token>(), make<Texts>(1)); };
  const ManualCycles manual;
  without_a_trace([&] {
    Vector<decltype(make_both())> kept(20'000);
    std::ranges::generate(kept, make_both);
    for (size_t i = 0; i < kept.size(); i += 20) kept[i] = {};
    for (int round = 0; round < 20; ++round) {
      std::thread collector(collect);
      collector.join();
      for (int i = 0; i < 100 + 23 * round; ++i) make_both();
    }
    kept.clear();
  });
  collect_thoroughly();
  EXPECT_EQ(alive, 0);
}

TEST(AtomicPtr, MakesALockFreeStackUnderConstantCollection) {
  constexpr long kPerThread = 50'000;
  const Ptr<AtomicPtr<Box>> head = make<AtomicPtr<Box>>();
  std::atomic<long> sum{0};
  const ConstantCollection collection;
  const auto work = [&] {
    for (long i = 1; i <= kPerThread; ++i) {
      const Ptr<Box> pushed = make<Box>(i);
      for (Ptr<Box> top = head->load(); pushed->next = top, !head->compare_exchange_weak(top, pushed);) {
      }
      Ptr<Box> top = head->load();
      while (!head->compare_exchange_strong(top, top->next)) {
      }
      sum += top->value;
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(sum, kPerThread * (kPerThread + 1));
  EXPECT_EQ(head->exchange(nullptr), nullptr);
}

}  // namespace
}  // namespace tern::test
