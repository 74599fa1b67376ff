// A large program's allocations: each of many threads makes a few objects of each of many types.
#include <tern/tern.h>

#include <array>
#include <atomic>
#include <latch>
#include <utility>

#include "policy/threads.h"
#include "workload.h"

namespace bench {
namespace {

constexpr int kTypes = 1000;

struct Base {
  tern::Ptr<Base> earlier;
  uint64_t value;
};

template <int kNumber>
struct Record : Base {
  std::array<uint64_t, 1 + kNumber % 30> fields;
};

constexpr auto kMakers = []<int... kNumbers>(std::integer_sequence<int, kNumbers...>) {
  return std::array<tern::Ptr<Base> (*)(), kTypes>{
      []() -> tern::Ptr<Base> { return tern::make<Record<kNumbers>>(); }...};
}(std::make_integer_sequence<int, kTypes>());

// Each thread keeps its last few objects.
uint64_t many_types(Arguments args) {
  constexpr int kKept = 50;
  const Timed timed;
  std::atomic<uint64_t> sum = 0;
  std::latch finished(args[0]);
  on_threads(args[0], [&](int64_t /*thread*/) {
    tern::Ptr<Base> last;
    for (int64_t i = 0; i < args[1] * kTypes; ++i) {
      tern::Ptr<Base> record = kMakers[i % kTypes]();
      record->value = i;
      if (i % kKept != 0) record->earlier = last;
      last = record;
    }
    finished.arrive_and_wait();
    for (; last; last = last->earlier) sum += last->value;
  });
  return sum;
}

const Register kWorkloads{{"many-types", "THREADS ROUNDS", many_types}};

}  // namespace
}  // namespace bench
