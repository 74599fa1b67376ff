#include "history/target_history.h"

#include <gmock/gmock.h>
#include <sqlite3.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "helpers/directory.h"
#include "tern/support/error.h"

namespace tern::dashboards {
namespace {

namespace fs = std::filesystem;
using base::kSecond;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr base::Nanos kStart = 1'800'000'000 * kSecond;
constexpr base::Nanos kEnd = kStart + 1'000'000 * kSecond;

v1::WatchResponse cycles(uint64_t first, uint64_t last) {
  v1::WatchResponse batch;
  for (uint64_t number = first; number <= last; ++number) batch.add_cycles()->set_number(number);
  return batch;
}

// The sample of second `number`, by which there have been that many cycles.
v1::Sample& add_sample(v1::WatchResponse& batch, int number) {
  v1::Sample& sample = *batch.add_samples();
  sample.set_number(number);
  sample.set_num_gc(number);
  sample.set_uptime_ns(number * kSecond);
  sample.set_unix_ns(kStart + number * kSecond);
  return sample;
}

uint64_t pauses_in(const v1::Series& series) {
  uint64_t sum = 0;
  for (const v1::Point& point : series.points()) {
    for (const uint32_t count : point.pauses()) sum += count;
  }
  return sum;
}

class HistoryTest : public testing::Test {
 protected:
  const test::TemporaryDirectory directory;
  const std::string file = directory / "history.db";
  Store memory;
  TargetHistory history{{}, memory, "target"};
};

TEST_F(HistoryTest, AReaderGetsEachEntryOnce) {
  history.received(cycles(1, 3));
  v1::Feed first;
  const uint64_t position = history.read(0, first);
  EXPECT_TRUE(first.reset());
  EXPECT_EQ(first.cycles_size(), 3);

  history.received(cycles(4, 4));
  v1::Feed second;
  history.read(position, second);
  EXPECT_FALSE(second.reset());
  ASSERT_EQ(second.cycles_size(), 1);
  EXPECT_EQ(second.cycles(0).number(), 4U);
}

TEST_F(HistoryTest, AReaderThatMissedDroppedEntriesStartsAfresh) {
  history.received(cycles(1, TargetHistory::kCycles + 10));
  for (const uint64_t position : {uint64_t{9}, uint64_t{10}, UINT64_MAX}) {
    v1::Feed feed;
    history.read(position, feed);
    EXPECT_EQ(feed.reset(), position != 10) << position;
    ASSERT_EQ(feed.cycles_size(), int{TargetHistory::kCycles});
    EXPECT_EQ(feed.cycles(0).number(), 11U);
  }
}

TEST_F(HistoryTest, APauseGoesToItsOwnSecondThoughABacklogsSamplesComeFirst) {
  v1::WatchResponse early = cycles(1, 2);
  for (int second = 1; second <= 5; ++second) add_sample(early, second);
  early.set_behind(true);
  history.received(early);
  v1::WatchResponse late = cycles(3, 5);
  late.mutable_cycles(1)->set_end_pause_ns(77);
  history.received(late);
  const v1::Series series = history.series(0, kEnd);
  ASSERT_EQ(series.points_size(), 5);
  EXPECT_EQ(series.points(3).pause_ns(), 77);
  EXPECT_EQ(pauses_in(series), 5U);
}

v1::Process run_named(const std::string& instance) {
  v1::Process process;
  process.set_instance(instance);
  return process;
}

std::vector<uint64_t> cycle_numbers(const TargetHistory& history) {
  v1::Feed feed;
  history.read(0, feed);
  std::vector<uint64_t> numbers;
  for (const v1::Cycle& cycle : feed.cycles()) numbers.push_back(cycle.number());
  return numbers;
}

TEST_F(HistoryTest, AnEarlierRunsCyclesOutliveTheServiceAndThenTheServer) {
  for (const uint64_t later : {0, 5, 200}) {
    const std::string key = std::to_string(later);
    TargetHistory first({}, memory, key);
    for (const auto& [instance, count] : {std::pair("old", uint64_t{300}), std::pair("new", later)}) {
      v1::WatchResponse batch = cycles(1, count);
      add_sample(batch, 1).set_num_gc(count);
      first.connected(run_named(instance), count != 300);
      first.received(batch);
    }
    first.save();
    const TargetHistory second({}, memory, key);
    std::vector<uint64_t> expected;
    for (uint64_t number = 173; number <= 300; ++number) expected.push_back(number);
    for (uint64_t number = later > 128 ? later - 127 : 1; number <= later; ++number) expected.push_back(number);
    EXPECT_EQ(cycle_numbers(second), expected);
    EXPECT_EQ(second.position().after_cycle(), later);
    EXPECT_EQ(second.run().cycles_size(), std::min<int>(later, 128)) << "the judge sees only the present run";
  }
}

// Of a service that loses 100 KiB a second.
v1::WatchResponse leaking(int first, int last) {
  v1::WatchResponse batch;
  for (int second = first; second <= last; ++second) {
    v1::Sample& sample = add_sample(batch, second);
    sample.set_num_gc(0);
    sample.set_malloc_bytes(static_cast<uint64_t>(second) * (100 << 10));
    sample.mutable_ledger()->set_malloc_bytes(static_cast<int64_t>(sample.malloc_bytes()));
    sample.set_resident_bytes(sample.malloc_bytes());
  }
  return batch;
}

TEST_F(HistoryTest, TheJudgeGetsAllOfALongRunEvenFromBeforeTheServerRestarted) {
  history.connected(run_named("run"), false);
  for (int second = 0; second < 10'000; second += 250) history.received(leaking(second + 1, second + 250));
  EXPECT_EQ(history.diagnose({}).SerializeAsString(), analysis::judge(history.run()).SerializeAsString());
  history.save();

  TargetHistory next({}, memory, "target");
  next.connected(run_named("run"), false);
  next.received(leaking(6'500, 10'100));  // All that the agent remembers.
  const v1::History run = next.run();
  EXPECT_EQ(run.samples(0).number(), 1U);
  EXPECT_LT(run.samples_size(), 2000);
  EXPECT_EQ(next.diagnose({}).findings().at(0).kind(), v1::Finding::GROWING_MALLOC);
  EXPECT_NEAR(next.diagnose({}).malloc_bytes_per_second(), 100 << 10, 10 << 10);
  EXPECT_EQ(run.samples().rbegin()->number(), 10'100U);
  EXPECT_TRUE(std::ranges::is_sorted(run.samples(), {}, &v1::Sample::uptime_ns));
  v1::Feed feed;
  next.read(0, feed);
  EXPECT_GT(feed.points(0).unix_ns(), kStart + 10'000 * kSecond) << "nothing is charted twice";
}

TEST_F(HistoryTest, WhyARunEndedOutlivesTheServerButNotTheNextRun) {
  history.connected(run_named("old"), false);
  history.received(leaking(1, 3));
  v1::Postmortem report;
  *report.mutable_process() = run_named("old");
  *report.mutable_samples() = leaking(1, 4).samples();
  report.set_cause(v1::Postmortem::OUT_OF_MEMORY);
  report.set_state(v1::Diagnosis::DOWN);
  report.set_verdict("Killed.");
  history.ended(report);
  history.failed("cannot connect", v1::LINK_DOWN);

  TargetHistory next({}, memory, "target");
  EXPECT_EQ(next.status().problem(), "Killed.");
  EXPECT_EQ(next.diagnose({}).state(), v1::Diagnosis::DOWN);
  EXPECT_EQ(next.series(0, kEnd).marks().at(0).ending(), "Killed.");
  next.connected(run_named("new"), true);
  EXPECT_EQ(next.status().ending(), v1::Postmortem::CAUSE_UNSPECIFIED);
  EXPECT_EQ(next.diagnose({}).state(), v1::Diagnosis::UNDECIDED);
  EXPECT_EQ(next.postmortem().value_or(v1::Postmortem()).cause(), v1::Postmortem::OUT_OF_MEMORY);
}

TEST_F(HistoryTest, ASeriesCountsTheMarksThatItLeavesOut) {
  v1::WatchResponse batch;
  for (int second = 1; second <= 301; ++second) add_sample(batch, second).set_gc_percent(second);
  history.received(batch);
  const v1::Series series = history.series(0, kEnd);
  EXPECT_EQ(series.marks_size(), 256);
  EXPECT_EQ(series.omitted_marks(), 44U);
  EXPECT_EQ(history.point_at(kStart + 7 * kSecond + 1).unix_ns(), kStart + 7 * kSecond);
  EXPECT_EQ(history.point_at(kStart).unix_ns(), 0);
}

TEST_F(HistoryTest, ANewServerGoesOnFromTheFileAndCountsNothingTwice) {
  v1::Process process;
  process.set_instance("run");
  const auto seconds = [](int first, int last) {
    v1::WatchResponse batch = cycles(first, last);
    for (int second = first; second <= last; ++second)
      add_sample(batch, second).set_gc_percent(second < 13 ? 100 : 200);
    return batch;
  };
  {
    Store store(file);
    TargetHistory first({}, store, "target");
    first.connected(process, false);
    first.received(seconds(1, 10));
    first.save();
    first.received(seconds(11, 15));
  }
  Store store(file);
  TargetHistory second({}, store, "target");
  EXPECT_EQ(second.position().instance(), "run");
  EXPECT_EQ(second.position().after_cycle(), 10U);
  second.received(seconds(11, 20));
  const v1::Series series = second.series(0, kEnd);
  EXPECT_EQ(series.points_size(), 20);
  EXPECT_EQ(pauses_in(series), 20U);
  ASSERT_EQ(series.marks_size(), 1);
  EXPECT_EQ(series.marks(0).setting(), "GOGC=200");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

std::vector<v1::Point> random_points(int count) {
  std::mt19937_64 random(1);
  std::vector<v1::Point> points(count);
  for (int second = 0; second < count; ++second) {
    points[second].set_unix_ns(kStart + second * kSecond);
    points[second].set_span_ns(kSecond);
    points[second].set_resident_bytes(random() >> 24);
    points[second].set_cycles(static_cast<float>(second % 2));
    points[second].add_pauses(1);
  }
  return points;
}

TEST_F(HistoryTest, EveryRangeKeepsItsPeakAndItsMeanInFewPoints) {
  const std::vector<v1::Point> points = random_points(30'000);
  const int64_t id = memory.open("rollups").id;
  for (size_t i = 0; i < points.size(); i += 1000) memory.add(id, std::span(points).subspan(i, 1000));
  memory.drop_expired(points.back().unix_ns());
  std::mt19937 random(2);
  for (int round = 0; round < 20; ++round) {
    const size_t first = random() % points.size();
    const std::span range = std::span(points).subspan(first, 1 + random() % (points.size() - first));
    const v1::Series series = memory.read(id, range.front().unix_ns(), range.back().unix_ns());
    const uint64_t peak = std::ranges::max(range, {}, &v1::Point::resident_bytes).resident_bytes();
    EXPECT_LE(series.points_size(), 910);
    EXPECT_TRUE(std::any_of(series.points().begin(), series.points().end(),
                            [&](const v1::Point& point) { return point.resident_bytes() >= peak; }));
    EXPECT_GE(pauses_in(series), range.size());
  }
  const v1::Series all = memory.read(id, 0, kEnd);
  EXPECT_EQ(pauses_in(all), points.size());
  EXPECT_NEAR(all.points(1).cycles(), 0.5, 0.001);
  EXPECT_EQ(memory.read(id, points.back().unix_ns() - 60 * kSecond, kEnd).step_ns(), kSecond);
}

TEST_F(HistoryTest, UnderItsCapDetailGoesBeforeTheLongView) {
  const std::vector<v1::Point> points = random_points(60'000);
  {
    Store store(file, Store::kLeastSize);
    const int64_t id = store.open("target").id;
    for (size_t i = 0; i < points.size(); i += 500) store.add(id, std::span(points).subspan(i, 500));
    EXPECT_EQ(pauses_in(store.read(id, 0, kEnd)), points.size());
    EXPECT_EQ(store.read(id, points.back().unix_ns() - 60 * kSecond, kEnd).step_ns(), kSecond);
  }
  EXPECT_LE(fs::file_size(file), Store::kLeastSize);
}

TEST_F(HistoryTest, AFileOfTheFirstVersionOpensWhole) {
  fs::copy_file(FIXTURES "/v1.db", file);
  fs::permissions(file, fs::perms::owner_write, fs::perm_options::add);
  Store store(file);
  const TargetHistory kept({}, store, "shop");
  EXPECT_EQ(kept.status().process().name(), "leaks");
  EXPECT_EQ(kept.health().sample().heap_live_bytes(), 34'328'976U);
  EXPECT_EQ(kept.run().cycles_size(), 15);
  const v1::Series series = kept.series(0, kEnd);
  ASSERT_EQ(series.points_size(), 9);
  EXPECT_EQ(series.points(0).resident_bytes(), 14'876'672U);
  EXPECT_EQ(series.points(8).ledger().malloc_bytes(), 20'514'464);
  EXPECT_EQ(pauses_in(series), 21U);
  ASSERT_EQ(series.marks_size(), 2);
  EXPECT_EQ(series.marks(0).restart().pid(), 15276);
  EXPECT_EQ(series.marks(1).setting(), "GOGC=50");
  store.drop_expired(series.oldest_unix_ns() + kSecond * 3600 * 100);
  EXPECT_EQ(pauses_in(kept.series(0, kEnd)), 21U) << "in the coarsest tier";
}

TEST_F(HistoryTest, AFileThatIsNotThisVersionsIsRefusedAndLeftAlone) {
  const auto refusal = [&](const char* reason) {
    EXPECT_THAT([&] { Store{file}; }, ThrowsMessage<support::Error>(HasSubstr(reason)));
  };
  const auto tamper = [&](const char* sql) {
    sqlite3* database = nullptr;
    sqlite3_open(file.c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  };
  {
    const Store first(file);
    refusal("locked");
  }
  tamper("PRAGMA user_version = 2");
  refusal("version 2 of the format, and this tern reads version 1; use a newer tern");
  tamper("PRAGMA application_id = 7");
  refusal("another program's");
  std::ofstream(file) << std::string(5000, 'x');
  refusal("not a database");
  EXPECT_EQ(fs::file_size(file), 5000U);
}

}  // namespace
}  // namespace tern::dashboards
