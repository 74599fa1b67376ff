// The backlog of due destructors is a root of every cycle.
#include "destroy/queue.h"

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

constexpr size_t kBatch = 8;

// Has the queue copy a batch from a cycle's graph. The runtime's own queue then destroys the objects.
void add_batch(gc::DestructorQueue& queue) {
  without_a_trace([] {
    for (size_t i = 0; i < kBatch; ++i) make<std::string>();
  });
  const HaltedCycle cycle(gc::testing::Checkpoint::sweeping);
  const base::LockGuard guard(gc::destructor_lock);
  queue.close();
}

// On a thread that never attaches, as the collector's does not.
TEST(DestructorQueue, GivesAMinorCycleEachUnmarkedObjectThatAHandHasGivenBack) {
  const ManualCycles manual;
  without_a_trace([] {
    static gc::DestructorQueue queue;
    add_batch(queue);
    {
      const base::LockGuard guard(gc::destructor_lock);
      queue.for_each_root(/*minor=*/true, [](const std::byte*) {});
    }
    add_batch(queue);

    const base::LockGuard guard(gc::destructor_lock);
    ASSERT_EQ(queue.backlog_size(), 2 * kBatch);
    gc::Hand marked;
    gc::Hand unmarked;
    queue.deal(marked, kBatch);
    queue.deal(unmarked, kBatch);
    std::set<const std::byte*> missed(unmarked.slots + 1, unmarked.slots + kBatch);  // The first has begun.
    queue.take_back(marked);
    queue.take_back(unmarked);
    queue.for_each_root(/*minor=*/true, [&](const std::byte* slot) { missed.erase(slot); });
    EXPECT_EQ(missed.size(), 0U);
  });
}

}  // namespace
}  // namespace tern::test
