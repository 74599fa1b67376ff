// The analyses, on made-up histories.
#include <gmock/gmock.h>

#include <random>

#include "analysis/steady.h"
#include "tern/analysis/judge.h"
#include "tern/analysis/postmortem.h"
#include "tern/analysis/whatif.h"
#include "tern/base/nanos.h"
#include "tern/support/error.h"

namespace tern::analysis_test {
namespace {

using analysis::explain;
using analysis::judge;
using analysis::predict;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Finding;

auto fails_with(const std::string& text) { return testing::ThrowsMessage<support::Error>(HasSubstr(text)); }

template <typename Change>
v1::History steady_but(Change change) {
  v1::History history = steady();
  for (v1::Sample& sample : *history.mutable_samples()) change(sample);
  return history;
}

TEST(Postmortem, NotesTheDamagedFramesOfARecording) {
  v1::History history = steady();
  history.set_damaged_frames(1);
  EXPECT_THAT(explain(history).notes(), ElementsAre(HasSubstr("1 of the recording's frames")));
}

TEST(Postmortem, ExtremeNumbersGetAnAnswer) {
  std::mt19937_64 random(1);
  const auto garble = [&](google::protobuf::Message& message) {
    const auto* field =
        message.GetDescriptor()->field(static_cast<int>(random() % message.GetDescriptor()->field_count()));
    const uint64_t value =
        std::array<uint64_t, 4>{0, UINT64_MAX, uint64_t{1} << 63, random() >> random() % 64}[random() % 4];
    const auto* reflection = message.GetReflection();
    if (field->is_repeated()) return;
    if (field->cpp_type() == field->CPPTYPE_UINT64) reflection->SetUInt64(&message, field, value);
    if (field->cpp_type() == field->CPPTYPE_INT64) reflection->SetInt64(&message, field, static_cast<int64_t>(value));
    if (field->cpp_type() == field->CPPTYPE_INT32) reflection->SetInt32(&message, field, static_cast<int32_t>(value));
    if (field->cpp_type() == field->CPPTYPE_BOOL) reflection->SetBool(&message, field, value != 0);
  };
  for (int round = 0; round < 100; ++round) {
    v1::History history = steady(5);
    for (v1::Sample& sample : *history.mutable_samples()) garble(sample);
    for (v1::Cycle& cycle : *history.mutable_cycles()) garble(cycle);
    EXPECT_THAT(explain(history).verdict(), testing::Not(HasSubstr("nan")));
  }
}

template <typename Change>
std::vector<Finding::Kind> findings_if(Change change) {
  const v1::Diagnosis diagnosis = judge(steady_but(change));
  std::vector<Finding::Kind> kinds;
  for (const Finding& finding : diagnosis.findings()) kinds.push_back(finding.kind());
  return kinds;
}

TEST(Doctor, ALimitIsNearWhenLiveDataAndMallocTogetherFillIt) {
  EXPECT_THAT(findings_if([](v1::Sample& sample) { sample.set_memory_limit_bytes(150 * kMiB); }), IsEmpty());
  EXPECT_THAT(findings_if([](v1::Sample& sample) { sample.set_memory_limit_bytes(130 * kMiB); }),
              ElementsAre(Finding::LIMIT_NEAR_LIVE_DATA));
}

TEST(Doctor, ALimitIsNearWhenFragmentationTakesTheRest) {
  v1::History history = steady_but([](v1::Sample& sample) {
    sample.set_memory_limit_bytes(150 * kMiB);
    sample.set_next_gc_bytes(105 * kMiB);
  });
  EXPECT_THAT(judge(history).findings(), IsEmpty());
  history.mutable_cycles()->rbegin()->set_trigger(v1::TRIGGER_MEMORY_LIMIT);
  EXPECT_THAT(judge(history).verdict(), HasSubstr("needs 145 MiB of the memory limit's 150 MiB"));
}

TEST(Doctor, OldGarbageThatAMinorCycleKeptIsNotLiveData) {
  const auto change = [](v1::Sample& sample) {
    sample.set_memory_limit_bytes(170 * kMiB);
    sample.set_heap_live_bytes(145 * kMiB);
  };
  EXPECT_THAT(findings_if(change), IsEmpty());
}

TEST(Doctor, AGoalIsTooHighWhenItAndMallocPassTheContainersLimit) {
  EXPECT_THAT(findings_if([](v1::Sample& sample) { sample.mutable_container()->set_limit_bytes(230 * kMiB); }),
              IsEmpty());
  EXPECT_THAT(findings_if([](v1::Sample& sample) { sample.mutable_container()->set_limit_bytes(210 * kMiB); }),
              ElementsAre(Finding::GOAL_ABOVE_CONTAINER_LIMIT));
}

TEST(Doctor, PageCacheDoesNotFillAContainer) {
  const auto with_cache = [](int64_t cache) {
    return findings_if([cache](v1::Sample& sample) {
      sample.mutable_container()->set_limit_bytes(1000 * kMiB);
      sample.mutable_container()->set_charge_bytes(999 * kMiB);
      sample.mutable_container()->set_cache_bytes(cache);
    });
  };
  EXPECT_THAT(with_cache(500 * kMiB), IsEmpty());
  EXPECT_THAT(with_cache(5 * kMiB), ElementsAre(Finding::CONTAINER_NEARLY_FULL));
}

TEST(Doctor, AssistsCountUntilTheSettingsChange) {
  const auto assisting = [](v1::Sample& sample) { sample.set_gc_assist_cpu_total_ns(sample.uptime_ns() / 4); };
  EXPECT_THAT(findings_if(assisting), ElementsAre(Finding::ASSIST_STALLS));
  EXPECT_THAT(findings_if([](v1::Sample& sample) { sample.set_gc_assist_cpu_total_ns(sample.uptime_ns() / 10); }),
              IsEmpty());
  const auto mended = [](v1::Sample& sample) {
    sample.set_gc_assist_cpu_total_ns(std::min(sample.uptime_ns(), 50 * kSecond) / 4);
    if (sample.uptime_ns() >= 50 * kSecond) sample.set_gc_percent(300);
  };
  EXPECT_THAT(findings_if(mended), IsEmpty());
}

TEST(Doctor, TheVerdictIsTheWorstFinding) {
  v1::HeapAnalysis snapshot;
  Finding& larger = *snapshot.add_findings();
  larger.set_severity(Finding::WARNING);
  larger.set_bytes(1000 * kMiB);
  const v1::Diagnosis diagnosis = judge(
      steady_but([](v1::Sample& sample) { sample.set_memory_limit_bytes(110 * kMiB); }), {.snapshots = {&snapshot}});
  EXPECT_EQ(diagnosis.state(), v1::Diagnosis::CRITICAL);
  EXPECT_EQ(diagnosis.verdict(),
            "Live data needs 120 MiB of the memory limit's 110 MiB, which leaves the collector almost "
            "no room (and 1 more finding).");
}

v1::Prediction what_if(const v1::History& history, std::vector<std::string> words) {
  return predict(history, analysis::parse_tuning(words));
}

TEST(WhatIf, ThreeTimesTheHeadroomTakesAThirdOfTheCycles) {
  const v1::Prediction prediction = what_if(steady(), {"GOGC=300"});
  EXPECT_THAT(prediction.notes(), IsEmpty());
  EXPECT_NEAR(prediction.replayed().cycles_per_second(), 1, 0.03);
  EXPECT_NEAR(prediction.predicted().cycles_per_second(), 1.0 / 3, 0.02);
  EXPECT_NEAR(prediction.predicted().gc_cpu_fraction(), 0.05 / 4 / 3, 0.0003);
  EXPECT_NEAR(prediction.predicted().peak_resident_bytes(), 430 * kMiB, 8 * kMiB);
}

TEST(WhatIf, ThePointsReachThePeakOfAHeapThatGrows) {
  v1::History history = steady();
  for (v1::Cycle& cycle : *history.mutable_cycles()) {
    const uint64_t live = (100 + 10 * cycle.number()) * kMiB;
    cycle.set_heap_start_bytes(2 * live - 3 * kMiB);
    cycle.set_heap_end_bytes(2 * live);
    cycle.set_heap_marked_bytes(live + 3 * kMiB);
  }
  for (const char* setting : {"gogc=10", "gogc=100", "gogc=400", "gogc=1600", "gogc=off"}) {
    const v1::Prediction prediction = what_if(history, {setting});
    ASSERT_FALSE(prediction.points().empty()) << setting;
    EXPECT_LE(prediction.points_size(), 512);
    EXPECT_EQ(std::ranges::max(prediction.points(), {}, &v1::Prediction::Point::heap_end_bytes).heap_end_bytes(),
              prediction.predicted().peak_heap_bytes())
        << setting;
    EXPECT_EQ(prediction.end_unix_ns() - prediction.start_unix_ns(), prediction.span_ns());
  }
}

TEST(WhatIf, ALimitCapsThePeakOfAnyGogc) {
  const v1::History history =
      steady_but([](v1::Sample& sample) { sample.mutable_container()->set_limit_bytes(640 * kMiB); });
  const v1::Outcome outcome = what_if(history, {"gogc=off", "memlimit=50%"}).predicted();
  EXPECT_EQ(outcome.memory_limit_bytes(), 320 * kMiB);
  EXPECT_NEAR(outcome.peak_resident_bytes(), 320 * kMiB, 10 * kMiB);
  EXPECT_NEAR(outcome.cycles_per_second(), 0.5, 0.05);
}

TEST(WhatIf, WarnsOfSettingsThatEndBadly) {
  const v1::History history =
      steady_but([](v1::Sample& sample) { sample.mutable_container()->set_limit_bytes(300 * kMiB); });
  EXPECT_THAT(what_if(history, {"gogc=300"}).notes(), ElementsAre(HasSubstr("above the container's limit")));
  EXPECT_THAT(what_if(history, {"gogc=off"}).notes(), testing::Contains(HasSubstr("Nothing starts a cycle")));
  const v1::Prediction squeezed = what_if(history, {"memlimit=64MiB"});
  EXPECT_THAT(squeezed.notes(), testing::Contains(HasSubstr("thrashes")));
  EXPECT_GT(squeezed.predicted().gc_cpu_fraction(), 0.2);
  EXPECT_LE(squeezed.predicted().gc_cpu_fraction(), 1);
}

TEST(WhatIf, ReplaysOnlyWhatFollowsAGapOrAChangeOfSettings) {
  v1::History history = steady();
  history.mutable_cycles()->DeleteSubrange(10, 10);
  EXPECT_EQ(what_if(history, {}).cycles(), 40);
  history.mutable_samples(49)->set_gc_percent(50);
  EXPECT_EQ(what_if(history, {}).cycles(), 10);
  history.mutable_samples(58)->set_gc_percent(50);
  EXPECT_THAT([&] { what_if(history, {}); }, fails_with("try again after some load"));
}

TEST(WhatIf, RefusesWhatIsNotASetting) {
  EXPECT_THAT([] { what_if(steady(), {"gogc"}); }, fails_with("is not gogc=VALUE"));
  EXPECT_THAT([] { what_if(steady(), {"memlimit=much"}); }, fails_with("memlimit=much: "));
}

TEST(Postmortem, AProcessThatItsLimitHeldStillWasDoomedOnlyIfLiveDataFilledIt) {
  const auto cause_if_live_is = [](int64_t live) {
    v1::History history = steady_but([&](v1::Sample& sample) {
      sample.mutable_container()->set_limit_bytes(1000 * kMiB);
      sample.mutable_container()->set_charge_bytes(890 * kMiB);
      sample.set_next_gc_bytes(850 * kMiB);
      sample.set_heap_live_bytes(live);
    });
    history.set_state(v1::History::DIED);
    return explain(history).cause();
  };
  EXPECT_EQ(cause_if_live_is(845 * kMiB), v1::Postmortem::PROBABLY_OUT_OF_MEMORY);
  EXPECT_EQ(cause_if_live_is(600 * kMiB), v1::Postmortem::KILLED_OR_CRASHED);
}

TEST(Postmortem, WithoutItsCgroupItJudgesByTheTrend) {
  const auto cause_if_limit_is = [](int64_t limit) {
    v1::History history = steady_but([&](v1::Sample& sample) {
      sample.mutable_container()->set_limit_bytes(limit);
      sample.mutable_container()->set_charge_bytes(sample.number() * 100 * kMiB);
    });
    history.set_state(v1::History::DIED);
    return explain(history).cause();
  };
  EXPECT_EQ(cause_if_limit_is(6600 * kMiB), v1::Postmortem::PROBABLY_OUT_OF_MEMORY);
  EXPECT_EQ(cause_if_limit_is(8000 * kMiB), v1::Postmortem::KILLED_OR_CRASHED);
  EXPECT_EQ(cause_if_limit_is(0), v1::Postmortem::KILLED_OR_CRASHED);
}

}  // namespace
}  // namespace tern::analysis_test
