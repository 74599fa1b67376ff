// The recording's format and the analyses, on made-up histories.
#include <gmock/gmock.h>

#include <random>

#include "analysis/doctor.h"
#include "analysis/postmortem.h"
#include "analysis/spelling.h"
#include "analysis/steady.h"
#include "analysis/whatif.h"
#include "helpers/directory.h"
#include "tern/agent/container.h"
#include "tern/agent/error.h"
#include "tern/agent/recording.h"
#include "tern/base/os.h"

namespace tern::analysis_test {
namespace {

using agent::Track;
using dashboards::diagnose;
using dashboards::explain;
using dashboards::predict;
using test::contents;
using test::TemporaryDirectory;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Finding;

auto fails_with(const std::string& text) { return testing::ThrowsMessage<agent::Error>(HasSubstr(text)); }

template <typename Change>
v1::History steady_but(Change change) {
  v1::History history = steady();
  for (v1::Sample& sample : *history.mutable_samples()) change(sample);
  return history;
}

// With a frame for each sample.
std::string recorded(const v1::History& history) {
  const TemporaryDirectory directory;
  agent::RecordingWriter writer(directory / "file");
  v1::History part;
  *part.mutable_process() = history.process();
  EXPECT_EQ(writer.append(Track::identity, part), 0);
  for (const v1::Sample& sample : history.samples()) {
    part.Clear();
    *part.add_samples() = sample;
    EXPECT_EQ(writer.append(Track::samples, part), 0);
  }
  return contents(directory / "file");
}

TEST(Recording, KeepsTheNewestSamplesInOrderAndNeverGrows) {
  const std::string file = recorded(steady(40'000));
  EXPECT_EQ(file.size(), agent::kRecordingSize);
  const v1::History history = agent::parse_recording(file);
  EXPECT_EQ(history.process().name(), "shop");
  EXPECT_EQ(history.damaged_frames(), 0);
  ASSERT_GT(history.samples_size(), 3600);
  ASSERT_LT(history.samples_size(), 20'000);
  uint64_t expected = 40'001 - history.samples_size();
  for (const v1::Sample& sample : history.samples()) ASSERT_EQ(sample.number(), ++expected);
}

TEST(Recording, AWriteThatIsCutAtAnyByteLosesOnlyItsOwnFrame) {
  const std::string before = recorded(steady(20'000));
  const std::string after = recorded(steady(20'001));
  const size_t first = std::ranges::mismatch(before, after).in1 - before.begin();
  const int kept = agent::parse_recording(before).samples_size();
  for (size_t cut = 0; cut < 64; cut += 7) {
    const v1::History history = agent::parse_recording(after.substr(0, first + cut) + before.substr(first + cut));
    EXPECT_EQ(history.samples().rbegin()->number(), 20'001);
    EXPECT_GE(history.samples_size(), kept - 2);
    EXPECT_EQ(history.damaged_frames(), 0);
  }
}

TEST(Recording, ADamagedFrameIsLeftOutAndCounted) {
  std::string file = recorded(steady());
  file[9000] ^= 1;
  const v1::History history = agent::parse_recording(file);
  EXPECT_EQ(history.samples_size(), 60);
  EXPECT_THAT(explain(history).notes(), ElementsAre(HasSubstr("1 of the recording's frames")));
}

TEST(Recording, AFileThatCannotBeReadSaysWhy) {
  const std::string good = recorded(steady());
  const auto with = [&](size_t offset, char byte) { return std::string(good).replace(offset, 1, 1, byte); };
  std::string false_frames = good.substr(0, 24);
  const std::string false_frame = agent::recording_frame(Track::samples, 0, std::string(kMiB, 'x')).substr(0, 16);
  while (false_frames.size() < good.size()) false_frames += false_frame;
  const std::pair<std::string, const char*> cases[] = {
      {"", "not a Tern recording"},
      {"\x7f"
       "ELF, and so on",
       "not a Tern recording"},
      {good.substr(0, 12), "truncated inside its header"},
      {good.substr(0, 100'000), "truncated, to 100000 of 2097152 bytes"},
      {with(8, 2), "version 2 of the format"},
      {with(22, 1), "header is corrupt"},
      {with(52, '!'), "names the process is damaged"},
      {recorded(steady(-1)), "no sample"},
      {false_frames.substr(0, good.size()), "corrupt throughout"},
  };
  for (const auto& each : cases) EXPECT_THAT([&] { agent::parse_recording(each.first); }, fails_with(each.second));
}

TEST(Recording, ExtremeNumbersGetAnAnswer) {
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

TEST(Spelling, TypesAreNamedAsPeopleWriteThem) {
  using dashboards::plain_type;
  EXPECT_EQ(plain_type("std::vector<std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> > >"),
            "std::vector<std::string>");
  EXPECT_EQ(plain_type("tern::gc::(anonymous namespace)::ArrayOfData"), "array of data");
  EXPECT_EQ(plain_type("{anonymous}::ArrayOfData"), "array of data");
  EXPECT_EQ(plain_type("tern::sched::make_task<void (*)()>(void (*)())::Typed"), "callback of a timer or a context");
}

TEST(Container, ReadsBothVersionsAlike) {
  const TemporaryDirectory v1;
  std::ofstream(v1 / "memory.usage_in_bytes") << "1000\n";
  std::ofstream(v1 / "memory.stat") << "rss 1\ntotal_cache 300\ntotal_rss_huge 2\ntotal_rss 600\ntotal_shmem 50\n";
  std::ofstream(v1 / "memory.oom_control") << "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n";
  const TemporaryDirectory v2;
  std::ofstream(v2 / "memory.current") << "1000\n";
  std::ofstream(v2 / "memory.stat") << "anon 600\nfile 300\nkernel 90\nshmem 50\nfile_mapped 7\ninactive_anon 8\n";
  std::ofstream(v2 / "memory.events") << "max 9\noom 4\noom_kill 3\noom_group_kill 1\n";
  for (const std::string& directory : {v1.path(), v2.path()}) {
    EXPECT_EQ(
        agent::read_container(directory).value().ShortDebugString(),
        "charge_bytes: 1000 anonymous_bytes: 600 cache_bytes: 250 shared_bytes: 50 kernel_bytes: 100 oom_kills: 3");
  }
  EXPECT_FALSE(agent::read_container(v1 / "missing"));
}

template <typename Change>
std::vector<Finding::Kind> findings_if(Change change) {
  const v1::Diagnosis diagnosis = diagnose(steady_but(change));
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
  EXPECT_THAT(diagnose(history).findings(), IsEmpty());
  history.mutable_cycles()->rbegin()->set_trigger(v1::TRIGGER_MEMORY_LIMIT);
  EXPECT_THAT(diagnose(history).verdict(), HasSubstr("needs 145 MiB of the memory limit's 150 MiB"));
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
  v1::Diagnosis diagnosis = diagnose(steady_but([](v1::Sample& sample) { sample.set_memory_limit_bytes(110 * kMiB); }));
  Finding& larger = *diagnosis.add_findings();
  larger.set_severity(Finding::WARNING);
  larger.set_bytes(1000 * kMiB);
  diagnosis.mutable_findings()->SwapElements(0, 1);
  dashboards::conclude(diagnosis);
  EXPECT_EQ(diagnosis.verdict(),
            "Live data needs 120 MiB of the memory limit's 110 MiB, which leaves the collector almost "
            "no room (and 1 more finding).");
}

v1::Prediction what_if(const v1::History& history, std::vector<std::string> words) {
  return predict(history, dashboards::parse_tuning(words));
}

TEST(WhatIf, ThreeTimesTheHeadroomTakesAThirdOfTheCycles) {
  const v1::Prediction prediction = what_if(steady(), {"GOGC=300"});
  EXPECT_THAT(prediction.notes(), IsEmpty());
  EXPECT_NEAR(prediction.replayed().cycles_per_second(), 1, 0.03);
  EXPECT_NEAR(prediction.predicted().cycles_per_second(), 1.0 / 3, 0.02);
  EXPECT_NEAR(prediction.predicted().gc_cpu_fraction(), 0.05 / 4 / 3, 0.0003);
  EXPECT_NEAR(prediction.predicted().peak_resident_bytes(), 430 * kMiB, 8 * kMiB);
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
