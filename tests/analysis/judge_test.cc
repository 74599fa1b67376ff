// The verdict, second by second, on made-up runs.
#include <gmock/gmock.h>

#include "analysis/made_up_run.h"

namespace tern::analysis_test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using v1::Diagnosis;
using v1::Finding;

constexpr double kKB = 1000;
constexpr uint64_t kSeeds = 4;

// A letter for each state that the run goes through between two times: ? undecided, . well, ^ warming up, W warning,
// C critical. The history is thinned as a watcher's is.
std::string states(const Model& model, int from, int until, uint64_t seed = 1, int every = 1) {
  MadeUpRun run(model, seed);
  std::string letters;
  for (int second = from; second <= until; second += every) {
    run.until(second);
    analysis::thin(run.history);
    const char letter = "?.^WCDE"[run.judge().state()];
    if (!letters.ends_with(letter)) letters += letter;
  }
  return letters;
}

void expect_states(const Model& model, int from, int until, const std::string& pattern) {
  for (uint64_t seed = 1; seed <= kSeeds; ++seed)
    EXPECT_THAT(states(model, from, until, seed, 2), MatchesRegex(pattern)) << "seed " << seed;
}

Finding only_finding(const Diagnosis& diagnosis) {
  EXPECT_EQ(diagnosis.findings_size(), 1) << diagnosis.DebugString();
  return diagnosis.findings().empty() ? Finding() : diagnosis.findings(0);
}

Finding only_finding(const Model& model, int seconds) {
  MadeUpRun run(model);
  run.until(seconds);
  return only_finding(run.judge());
}

// `count` objects of a kilobyte, under one member of one root.
v1::HeapAnalysis snapshot_of(const v1::Sample& sample, const std::string& root, const std::string& type,
                             uint64_t count) {
  v1::HeapAnalysis snapshot;
  *snapshot.mutable_sample() = sample;
  snapshot.add_branches()->mutable_step()->set_type(root);
  v1::PathStep& step = *snapshot.add_branches()->mutable_step();
  step.set_type(type);
  step.set_count(count);
  step.set_bytes(count << 10);
  return snapshot;
}

struct Examination {
  // Four snapshots, two seconds apart.
  Examination(MadeUpRun& run, int start, const std::string& type, const Curve& bytes) {
    for (int second = start; second <= start + 6; second += 2)
      snapshots.push_back(
          snapshot_of(*run.until(second).samples().rbegin(), "run", type, std::llround(bytes(second) / 1024)));
    for (const v1::HeapAnalysis& snapshot : snapshots) circumstances.snapshots.push_back(&snapshot);
  }

  std::vector<v1::HeapAnalysis> snapshots;
  analysis::Circumstances circumstances;
};

TEST(Judge, ACacheThatWasExaminedIdleAndThenGrowsIsWarnedOf) {
  const Model model{.live = flat(kMiB) + ramp(200.0 * kMiB / 60, 100), .garbage = kMiB};
  expect_states(model, 90, 400, R"(\.\^W)");
  expect_states(model, 112, 400, R"(\^W)");
  MadeUpRun run(model);
  const Examination idle(run, 50, "Entry", model.live);
  run.until(240);
  EXPECT_NEAR(only_finding(run.judge(idle.circumstances)).bytes_per_second(), 200.0 * kMiB / 60, 0.2 * kMiB);
}

TEST(Judge, ACacheThatFilledInHalfAMinuteIsWellAndStaysSo) {
  for (const double garbage : {0.0, 4.0 * kMiB}) {
    SCOPED_TRACE(garbage);
    expect_states({.live = ramp(4 * kMiB, 0, 30), .garbage = garbage}, 0, 600, R"(\?\^\??\.)");
  }
  expect_states({.malloc = ramp(4 * kMiB, 0, 30)}, 0, 600, R"(\?\^\??\.)");
  expect_states({.malloc = ramp(4 * kMiB, 0, 30)}, 80, 100, R"(\.)");
}

TEST(Judge, AnIdleServiceIsWellDespiteTheAgentsOwnHistory) {
  const Model model{.malloc = flat(2 * kMiB) + ramp(400, 0, 3600)};
  expect_states(model, 0, 300, R"(\?\.)");
  EXPECT_EQ(states(model, 300, 7200, 1, 20), ".");
}

TEST(Judge, PagesThatNoBlockOfTheProgramsExplainsAreTheAgents) {
  MadeUpRun run({.malloc = flat(2 * kMiB) + ramp(15 * kKB)});
  run.until(200);
  EXPECT_EQ(run.judge().state(), Diagnosis::WARNING);
  run.add_site("malloc", 1, flat(kMiB), 5);
  EXPECT_THAT(run.judge().findings(), testing::IsEmpty());
}

TEST(Judge, ALeakIntoAMemberIsOneFindingWithItsHolderAndItsSite) {
  const Curve leak = ramp(330 * kKB);
  MadeUpRun run({.live = leak, .garbage = 100 * kKB});
  const Examination examination(run, 150, "Order", leak);
  run.add_site("Order", 7, leak);
  const Finding finding = only_finding(run.judge(examination.circumstances));
  EXPECT_EQ(finding.kind(), Finding::GROWING_TYPE);
  EXPECT_EQ(finding.root(), "run");
  EXPECT_EQ(finding.site(), "shop.cc:7");
}

TEST(Judge, TenKilobytesASecondIsNeverWellAndIsFoundWithItsSite) {
  const Curve leak = ramp(10 * kKB);
  for (const bool is_malloc : {false, true}) {
    Model model;
    (is_malloc ? model.malloc : model.live) = flat(2 * kMiB) + leak;
    expect_states(model, 0, 600, R"(\?\^W)");
    MadeUpRun run(model);
    run.until(130);
    const std::string type = is_malloc ? "malloc" : "Order";
    run.add_site(type, 1, flat(50 * kMiB), 20);
    run.add_site(type, 2, leak);
    const Finding finding = only_finding(run.judge());
    EXPECT_EQ(finding.site(), "shop.cc:2");
    EXPECT_NEAR(finding.bytes_per_second(), 10 * kKB, kKB);
  }
}

TEST(Judge, APreloadedInterpretersLeakListsItsSites) {
  MadeUpRun run({.live = flat(0), .malloc = ramp(4000 * kKB), .goroutines = flat(0)});
  run.history.mutable_process()->set_preloaded(true);
  run.until(70);
  run.add_site("malloc", 1, ramp(1000 * kKB));
  run.add_site("malloc", 2, ramp(3000 * kKB));
  const Finding finding = only_finding(run.judge());
  EXPECT_THAT(finding.summary(),
              ContainsRegex("Malloc memory keeps growing by 229 MiB a minute, in blocks from shop.cc:2"));
  EXPECT_THAT(finding.evidence(), Contains(HasSubstr("shop.cc:1")));
}

TEST(Judge, AMallocLeakPastTheLimitIsTheLeakAndNotTheLimit) {
  for (const int seconds : {12, 200}) {
    const Curve leak = ramp(80.0 * kMiB / seconds);
    MadeUpRun run({.garbage = kMiB, .malloc = leak, .change = [](v1::Sample& sample) {
                     sample.set_memory_limit_bytes(64 * kMiB);
                   }});
    run.until(seconds);
    run.add_site("malloc", 3, leak);
    const Finding finding = only_finding(run.judge());
    EXPECT_EQ(finding.kind(), Finding::GROWING_MALLOC);
    EXPECT_EQ(finding.severity(), Finding::CRITICAL);
    EXPECT_EQ(finding.site(), "shop.cc:3");
    EXPECT_THAT(analysis::show_finding(finding), AllOf(HasSubstr("memory limit"), Not(HasSubstr("Raise"))));
  }
}

TEST(Judge, FragmentationIsNamedEvenAtTheLimit) {
  for (const int64_t limit : {base::kNoLimit, 3 * kMiB}) {
    const auto fragment = [&](v1::Sample& sample) {
      sample.set_heap_inuse_bytes(30 * sample.heap_alloc_bytes());
      sample.set_limit_used_bytes(sample.heap_inuse_bytes() + 2 * kMiB);
      sample.set_memory_limit_bytes(limit);
    };
    EXPECT_THAT(only_finding({.live = flat(5 * kMiB), .change = fragment}, 20).summary(),
                ContainsRegex("Fragmentation .* 96.7%"));
  }
}

TEST(Judge, FreeSlotsInMallocsPagesAreFragmentationToo) {
  MadeUpRun run({.malloc = flat(100 * kMiB)});
  run.until(60);
  run.add_site("malloc", 4, [](double time) { return (time < 10 ? 100.0 : 3.0) * kMiB; }, 1000);
  const Finding finding = only_finding(run.judge());
  EXPECT_EQ(finding.kind(), Finding::FRAGMENTATION);
  EXPECT_EQ(finding.site(), "shop.cc:4");
}

TEST(Judge, ABacklogOfDestructorsExplainsGrowthAndAssists) {
  for (const uint64_t run_a_second : {0, 500}) {
    const auto lag = [&](v1::Sample& sample) {
      const uint64_t second = sample.uptime_ns() / kSecond;
      sample.set_destructors_run(run_a_second * second);
      sample.set_destructors_pending(1000 * second);
      sample.set_cpu_total_ns(sample.uptime_ns());
      sample.set_gc_assist_cpu_total_ns(sample.uptime_ns() / 2);
    };
    EXPECT_EQ(only_finding({.garbage = kMiB, .malloc = ramp(kMiB), .change = lag}, 100).kind(),
              Finding::DESTRUCTOR_BACKLOG);
  }
}

TEST(Judge, GarbageThatOutlastsCyclesIsABacklog) {
  const auto keep = [](v1::Sample& sample) {
    sample.mutable_ledger()->set_garbage_bytes(sample.ledger().garbage_bytes() + 200 * kMiB);
  };
  EXPECT_EQ(only_finding({.garbage = kMiB, .change = keep}, 30).kind(), Finding::GARBAGE_BACKLOG);
}

TEST(Judge, BlockedThreadsNameTheirLine) {
  MadeUpRun run({.change = [](v1::Sample& sample) { sample.set_blocked_threads(80); }});
  run.until(20);
  for (const auto& [line, count] : {std::pair(5, 30), {6, 25}, {6, 25}}) {
    v1::Census::Entry& entry = *run.history.mutable_survival()->add_blocked_sites();
    entry.add_frames()->set_address(line);
    entry.set_objects(count);
  }
  EXPECT_EQ(only_finding(run.judge()).summary(), "Goroutines block 80 threads, most of all in shop.cc:6.");
}

TEST(Judge, AFewLargeObjectsAreBlamedBeforeManySmallOnes) {
  MadeUpRun run({.live = ramp(1050 * kKB)});
  run.until(200);
  run.add_site("Tag", 1, ramp(50 * kKB));
  run.history.mutable_survival()->mutable_sites(0)->mutable_entry()->set_objects(1'000'000);
  run.add_site("Image", 2, ramp(1000 * kKB));
  EXPECT_EQ(only_finding(run.judge()).type(), "Image");
}

TEST(Judge, GoroutinesAndWhatTheyHoldAreOneFinding) {
  const Model model{.live = ramp(40 * kKB), .malloc = ramp(30 * kKB), .mapped = ramp(90 * kKB), .goroutines = ramp(10)};
  EXPECT_EQ(only_finding(model, 200).kind(), Finding::GROWING_GOROUTINES);
}

TEST(Judge, MemoryThatTheProgramMapsItselfCounts) {
  EXPECT_EQ(only_finding({.mapped = ramp(100 * kKB)}, 80).kind(), Finding::GROWING_MAPPINGS);
}

TEST(Judge, ASawIsNoLeakOnceAToothHasFallen) {
  for (const double period : {7, 20, 45, 100}) {
    SCOPED_TRACE(period);
    const int warm = static_cast<int>(period) + 20;
    expect_states({.malloc = saw(20 * kMiB, period)}, warm, 700, "[^WC]*\\.");
    expect_states({.live = saw(20 * kMiB, period), .garbage = 2 * kMiB}, warm, 700, "[^WC]*\\.");
  }
}

TEST(Judge, ALeakUnderASawIsFoundAndStaysFound) {
  for (const double period : {7, 20, 33}) {
    SCOPED_TRACE(period);
    expect_states({.malloc = saw(5 * kMiB, period) + ramp(100 * kKB)}, 0, 900, "[?^]*W");
  }
}

TEST(Judge, ALeakInStepsIsFoundAndStaysFound) {
  expect_states({.malloc = [](double time) { return std::floor(time / 25) * kMiB; }}, 0, 900, "[?^]*W");
}

TEST(Judge, ACacheThatLevelsOffIsWarmingUp) {
  for (const double constant : {10, 30, 90}) {
    SCOPED_TRACE(constant);
    expect_states({.malloc = [=](double time) { return 100 * kMiB * (1 - std::exp(-time / constant)); }}, 0, 1200,
                  "[^WC]*\\.");
  }
}

TEST(Judge, ALeakThatIsMendedClears) {
  expect_states({.malloc = ramp(kMiB, 0, 300)}, 100, 900, R"(W\^?\.)");
  expect_states({.malloc = ramp(kMiB, 0, 300)}, 380, 400, R"(\.)");
}

TEST(Judge, GarbageThatWaitsForTheNextCycleIsNoLeak) {
  expect_states({.garbage = 15 * kKB}, 0, 700, "[^WC]*\\.");
  // Nor are the blocks that it owns.
  expect_states({.garbage = kKB, .malloc = saw(10 * kMiB, 120)}, 0, 700, "[^WC]*\\.");
}

TEST(Judge, OneSiteShowsALeakThatTheTotalHides) {
  const auto swings = [](double time) { return (60 + 20 * std::sin(time / 40) + 15 * std::sin(time / 13)) * kMiB; };
  MadeUpRun run({.malloc = Curve(swings) + ramp(10 * kKB)});
  run.until(600);
  run.add_site("malloc", 1, swings, 30);
  EXPECT_EQ(run.judge().state(), Diagnosis::WELL);
  EXPECT_GT(run.judge().smallest_leak_bytes_per_second(), 10 * kKB);
  run.add_site("malloc", 2, ramp(10 * kKB));
  EXPECT_EQ(only_finding(run.judge()).site(), "shop.cc:2");
}

// A figure that is so high between two times.
Curve plateau(double height, double from, double until = HUGE_VAL) {
  return [=](double time) { return time >= from && time < until ? height : 0; };
}

TEST(Judge, AWarmUpDoesNotVouchForTheAgentsPagesAfterIt) {
  for (const bool is_mapped : {false, true}) {
    const Curve warm_up = ramp(40 * kKB, 0, 25);
    Model model{.malloc = flat(2 * kMiB) + ramp(10 * kKB, 0, 150), .noise = 0};
    Curve& warmed = is_mapped ? model.mapped : model.malloc;
    warmed = warmed + warm_up;
    for (int second = 80; second < 160; second += 10) {
      MadeUpRun run(model);
      run.until(second);
      run.add_site("malloc", 1, is_mapped ? flat(kMiB) : warm_up);
      EXPECT_THAT(run.judge().findings(), testing::IsEmpty()) << is_mapped << ' ' << second;
    }
  }
}

TEST(Judge, PagesThatTooFewSamplesFailToExplainAreNotWell) {
  MadeUpRun run({.malloc = flat(2 * kMiB) + ramp(10 * kKB)});
  run.until(400);
  run.add_site("malloc", 1, flat(kMiB), 5);
  for (uint64_t& bytes : *run.history.mutable_survival()->mutable_sample_bytes()) bytes = kMiB / 2;
  EXPECT_EQ(run.judge().state(), Diagnosis::WARMING_UP);
}

TEST(Judge, ASiteCannotGainWhatTheCyclesDidNotFind) {
  MadeUpRun run({.garbage = 100 * kKB});
  run.until(200);
  run.add_site("Record", 1, ramp(80 * kKB));
  EXPECT_EQ(run.judge().state(), Diagnosis::WELL);
}

TEST(Judge, OneStepOfLiveDataIsNoLeakThoughItStartsACycle) {
  for (const double time : {200, 230})
    expect_states({.live = flat(20 * kMiB) + plateau(30 * kMiB, time), .garbage = 100 * kKB}, 190, 400, "[^WC]*");
}

TEST(Judge, ASitesLeakStaysThroughALullInItsSamples) {
  const auto warm_up = [](double time) { return 100 * kMiB * (1 - std::exp(-time / 90)); };
  for (int second = 200; second <= 250; second += 10) {
    MadeUpRun run({.malloc = Curve(warm_up) + ramp(30 * kKB)});
    run.until(second);
    run.add_site("malloc", 2, ramp(30 * kKB, 0, 200));
    EXPECT_EQ(only_finding(run.judge()).site(), "shop.cc:2") << second;
  }
}

TEST(Judge, AFallHidesALeakForAMinuteAndThatIsNotWell) {
  const std::string found_again = R"(W?\?\^?W)";
  expect_states({.malloc = plateau(500 * kMiB, 0, 300) + ramp(100 * kKB)}, 290, 450, found_again);
  expect_states({.goroutines = plateau(600, 10, 100) + ramp(1)}, 90, 250, found_again);
}

TEST(Judge, LostMappingsShowBesideMallocsSwings) {
  const Model model{.malloc = saw(100 * kMiB, 200), .mapped = ramp(40 * kKB)};
  EXPECT_EQ(states(model, 70, 450, 1, 5), "W");
  EXPECT_EQ(only_finding(model, 450).kind(), Finding::GROWING_MAPPINGS);
}

TEST(Judge, TwoLikeStepsAreNotWellUntilTheThirdIsOverdue) {
  const Curve two = plateau(20 * kMiB, 300) + plateau(20 * kMiB, 600);
  EXPECT_EQ(states({.malloc = two}, 610, 1000, 1, 10), "^");
  EXPECT_EQ(states({.malloc = two}, 1100, 1200, 1, 10), ".");
}

TEST(Judge, FillingABlockIsNeitherWellNorALeak) {
  const auto fill = [](v1::Sample& sample) {
    const int64_t second = sample.uptime_ns() / kSecond;
    if (second > 1) sample.mutable_ledger()->set_untouched_bytes(100'000 * second - 1000 * kMiB);
  };
  EXPECT_EQ(states({.malloc = plateau(1000 * kMiB, 2), .change = fill}, 30, 400, 1, 5), "^");

  // Nor when the agent takes as many pages meanwhile, and leaves them unwritten.
  const Curve agents = ramp(100 * kKB);
  MadeUpRun run({.malloc = plateau(1000 * kMiB, 2) + agents, .change = [&](v1::Sample& sample) {
                   fill(sample);
                   v1::Ledger& ledger = *sample.mutable_ledger();
                   ledger.set_untouched_bytes(ledger.untouched_bytes() - 100'000 * (sample.uptime_ns() / kSecond));
                 }});
  run.until(80);
  run.add_site("malloc", 1, plateau(1000 * kMiB, 2));
  EXPECT_THAT(run.judge().verdict(), HasSubstr("fills a block"));
}

TEST(Judge, TroughsThatLineUpByChanceAreNoLeak) {
  // Five of them, under swings that are larger than all that they gain.
  const Model model{.goroutines = saw(300, 40) + ramp(0.5, 200, 440)};
  EXPECT_THAT(states(model, 60, 600, 1, 5), MatchesRegex("[^WC]*"));
}

TEST(Judge, ABatchThatNoReadingSawLeavesFragmentationButThreadsDoNot) {
  for (const bool has_threads : {false, true}) {
    MadeUpRun run({.malloc = flat(2 * kMiB) + plateau(100 * kMiB, 20), .change = [&](v1::Sample& sample) {
                     if (sample.uptime_ns() > 20 * kSecond)
                       sample.mutable_ledger()->set_stack_bytes(has_threads ? kMiB / 4 : 76 * kMiB / 1024);
                   }});
    run.until(120);
    run.add_site("malloc", 4, plateau(3 * kMiB, 20));
    if (has_threads) {
      EXPECT_EQ(run.judge().state(), Diagnosis::WELL);
    } else {
      EXPECT_EQ(only_finding(run.judge()).kind(), Finding::FRAGMENTATION);
    }
  }
}

TEST(Judge, ABatchWhoseSurvivorsEscapedSamplingLeavesFragmentationUnlessIdleThreadsWoke) {
  for (const bool has_threads : {false, true}) {
    MadeUpRun run({.malloc = flat(2 * kMiB) + plateau(100 * kMiB, 20), .change = [&](v1::Sample& sample) {
                     sample.mutable_ledger()->set_stack_bytes(has_threads ? kMiB / 2 : kMiB / 8);
                   }});
    run.until(120);
    run.add_site("malloc", 4, flat(kMiB));
    EXPECT_EQ(run.judge().state(), has_threads ? Diagnosis::WELL : Diagnosis::WARNING);
  }
}

TEST(Judge, PagesThatRiseWithoutBlocksAreALeakOnlyAfterThreadsHaveHadTimeToFillTheirCaches) {
  MadeUpRun run({.malloc = flat(4 * kMiB) + ramp(250 * kKB)});
  for (const auto& [seconds, state] : {std::pair(90, Diagnosis::WARMING_UP), {140, Diagnosis::WARNING}}) {
    run.until(seconds);
    run.history.clear_survival();
    run.add_site("malloc", 4, flat(3 * kMiB), 2);
    EXPECT_EQ(run.judge().state(), state) << seconds;
  }
}

TEST(Judge, BlocksThatEachFullCycleFreesDoNotVouchForADriftOfPages) {
  for (const bool leaks : {false, true}) {
    // There is a full cycle every two minutes.
    MadeUpRun run({.garbage = kKB, .malloc = flat(4 * kMiB) + ramp(15 * kKB)});
    run.until(350);
    run.add_site(
        "malloc", 4, leaks ? ramp(15 * kKB) : [](double time) { return 30 * kKB * std::fmod(time + 119, 120); });
    EXPECT_EQ(run.judge().state() == Diagnosis::WARNING, leaks) << run.judge().verdict();
  }
}

TEST(Judge, AnAllClearSaysWhatItIsWorth) {
  for (const double noise : {0.0, 0.1 * kMiB, 5.0 * kMiB}) {
    MadeUpRun run({.noise = noise});
    run.until(600);
    const Diagnosis well = run.judge();
    ASSERT_EQ(well.state(), Diagnosis::WELL);
    EXPECT_THAT(well.verdict(), ContainsRegex("in 10m.* of watching, a leak of .*B a second would have shown"));
    MadeUpRun leaking({.malloc = ramp(well.smallest_leak_bytes_per_second()), .noise = noise});
    leaking.until(600);
    EXPECT_NE(leaking.judge().state(), Diagnosis::WELL) << noise << ' ' << well.verdict();
  }
}

TEST(Judge, OnlyARunningServiceWithEveryCheckMadeIsWell) {
  EXPECT_EQ(analysis::judge({}).state(), Diagnosis::UNDECIDED);
  MadeUpRun run({});
  run.until(10);
  EXPECT_THAT(run.judge().verdict(), HasSubstr("too little to go on"));
  run.until(100);
  EXPECT_EQ(run.judge().state(), Diagnosis::WELL);
  EXPECT_EQ(run.judge({.failed_checks = {"No snapshot."}}).state(), Diagnosis::UNDECIDED);
  EXPECT_EQ(run.judge({.unreachable = "refused"}).state(), Diagnosis::DOWN);
  run.history.set_state(v1::History::EXITED);
  EXPECT_EQ(run.judge().state(), Diagnosis::EXITED);
  run.history.set_state(v1::History::DIED);
  EXPECT_EQ(run.judge().state(), Diagnosis::DOWN);
  EXPECT_THAT(run.judge().verdict(), Not(HasSubstr("Nothing is wrong")));
}

TEST(Judge, SnapshotsOfAWarmUpDoNotOutliveIt) {
  const Model model{.live = ramp(kMiB, 0, 30)};
  MadeUpRun run(model);
  const Examination examination(run, 10, "Entry", model.live);
  EXPECT_EQ(only_finding(run.judge(examination.circumstances)).kind(), Finding::GROWING_TYPE);
  run.until(100);
  EXPECT_EQ(run.judge(examination.circumstances).state(), Diagnosis::WELL);
}

TEST(Judge, AFigureOnItsThresholdGivesOneAnswer) {
  const auto hover = [](v1::Sample& sample) {
    sample.set_memory_limit_bytes(100 * kMiB);
    sample.set_limit_used_bytes((sample.uptime_ns() / kSecond % 7 == 0 ? 91 : 89) * kMiB + sample.heap_inuse_bytes());
  };
  EXPECT_EQ(states({.change = hover}, 0, 100), "W");
}

TEST(Judge, ThinningBoundsADayAndKeepsASlowLeak) {
  MadeUpRun run({.garbage = kMiB, .malloc = saw(50 * kMiB, 600) + ramp(2 * kKB)});
  for (int second = 0; second <= 86'400; second += 300) {
    run.until(second);
    analysis::thin(run.history);
  }
  EXPECT_LT(run.history.samples_size(), 1500);
  EXPECT_NEAR(only_finding(run.judge()).bytes_per_second(), 2 * kKB, 0.1 * kKB);
}

}  // namespace
}  // namespace tern::analysis_test
