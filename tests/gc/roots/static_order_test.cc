// Managed memory before the runtime's own initialisers and those of the globals that hold it, and after main.
#include <vector>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

// Not constinit, as a user's would not be. An initialiser that ran for one of these would empty it again.
Ptr<Box> pointer;
AtomicPtr<Box> atomic;
Weak<Box> weak;
std::vector<Ptr<Box>> vector;
Map<int, Ptr<Box>> map;
Function<Ptr<Box>()> function;
Chan<Ptr<Box>> chan;

struct FirstAndLast {
  FirstAndLast() {
    WaitGroup group;
    group.go([] {
      weak = pointer = make<Box>();
      atomic = make<Box>();
      vector.push_back(make<Box>());
      map[0] = make<Box>();
      function = [box = make<Box>()] { return box; };
      chan = Chan<Ptr<Box>>(1);
      chan.send(make<Box>());
    });
    group.wait();
    collect_thoroughly();
  }
  ~FirstAndLast() {
    collect_thoroughly();
    if (!weak.lock()) std::abort();
  }
};
[[gnu::init_priority(101)]] const FirstAndLast kFirstAndLast;

TEST(StaticOrder, GlobalsHoldWhatAnEarlierInitialiserGaveThem) {
  collect_thoroughly();
  ASSERT_TRUE(chan);
  const Ptr<Box> boxes[] = {weak.lock(), atomic.load(), vector.at(0), map.at(0), function(), *chan.recv()};
  for (const Ptr<Box>& box : boxes) EXPECT_TRUE(box && Hidden(box.get()).is_allocated()) << &box - boxes;
}

}  // namespace
}  // namespace tern::test
