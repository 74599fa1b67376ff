#include "web/history.h"

#include <gtest/gtest.h>

namespace tern::dashboards {
namespace {

void add_cycles(History& history, uint64_t first, uint64_t last) {
  v1::WatchResponse batch;
  for (uint64_t number = first; number <= last; ++number) batch.add_cycles()->set_number(number);
  history.received(batch);
}

TEST(History, AReaderGetsEachEntryOnce) {
  History history("target");
  add_cycles(history, 1, 3);
  v1::Feed first;
  const uint64_t position = history.read(0, first);
  EXPECT_TRUE(first.reset());
  EXPECT_EQ(first.cycles_size(), 3);

  add_cycles(history, 4, 4);
  v1::Feed second;
  history.read(position, second);
  EXPECT_FALSE(second.reset());
  ASSERT_EQ(second.cycles_size(), 1);
  EXPECT_EQ(second.cycles(0).number(), 4U);
}

TEST(History, AReaderThatMissedDroppedEntriesStartsAfresh) {
  History history("target");
  add_cycles(history, 1, kCycleHistory + 10);
  for (const uint64_t position : {uint64_t{9}, uint64_t{10}, UINT64_MAX}) {
    v1::Feed feed;
    history.read(position, feed);
    EXPECT_EQ(feed.reset(), position != 10) << position;
    ASSERT_EQ(feed.cycles_size(), int{kCycleHistory});
    EXPECT_EQ(feed.cycles(0).number(), 11U);
  }
}

}  // namespace
}  // namespace tern::dashboards
