// Runs the corpus, all at once, and scores the judge's verdict on every second of every run. See
// docs/tool-internals.md.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <list>
#include <regex>
#include <span>
#include <thread>

#include "cases.h"
#include "helpers/directory.h"
#include "tern/analysis/judge.h"
#include "tern/analysis/numbers.h"
#include "tern/base/fields.h"
#include "tern/client/history_source.h"
#include "tern/support/error.h"
#include "tern/support/text.h"

namespace corpus {
namespace {

namespace fs = std::filesystem;
namespace v1 = tern::v1;
using namespace std::chrono_literals;
using tern::analysis::kSecond;
using tern::analysis::real;
using v1::Diagnosis;
using Clock = std::chrono::steady_clock;

// A service that has just fallen ill may be called well for this long.
constexpr double kGrace = 40;
// The short form's services live this many times as fast, and their histories are stretched to match.
constexpr int kShortSpeed = 20;

struct Options {
  bool is_short = false;
  int64_t runs = 5;
  int64_t seconds = 300;
  int64_t seed = 1;
  std::string only;
  fs::path keep;
  fs::path replay;
};

class Child {
 public:
  // The shell must exec the command.
  explicit Child(const std::string& script) : pid_(fork()) {
    if (pid_ < 0) throw tern::support::Error::from_errno(errno, "cannot start a service");
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl("/bin/sh", "sh", "-c", script.c_str(), nullptr);
    _exit(127);
  }
  Child(const Child&) = delete;
  ~Child() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_;
};

struct Run {
  const Case& of;
  int64_t seed;
  bool is_held_out;
  // The survival table at each look, and last the whole history.
  std::vector<v1::History> looks{};
  std::list<Child> children{};
  std::optional<tern::client::Client> client{};
  // Why its agent could not be asked. That fails the corpus, but the other runs are still scored.
  std::string failure{};

  std::string title() const { return (of.program == plain ? "plain-" : "") + std::string(of.name); }
  std::string file() const { return title() + '-' + std::to_string(seed); }
};

std::string quoted(const std::string& word) {
  return '\'' + std::regex_replace(word, std::regex("'"), R"('\'')") + '\'';
}

void start(Run& run, const fs::path& directory, int speed) {
  const std::string agent = "unix:" + (directory / run.file()).string();
  const std::string arguments = ' ' + std::string(run.of.name) + ' ' + std::to_string(run.seed) + ' ';
  const std::string python = quoted(PYTHON) + " -B -S " + quoted(SCRIPTS "/python_service.py") + arguments;
  const std::string socket = quoted((directory / run.file()).string() + ".redis");
  std::string script =
      "unset GOGC GOMEMLIMIT GOMAXPROCS GODEBUG; exec env TERN_RECORD=off TERN_AGENT=" + quoted(agent) + ' ' +
      std::string(run.of.environment) + (run.of.program == linked ? " " : " LD_PRELOAD=" + quoted(PRELOAD) + ' ');
  if (run.of.program == redis) {
    script += quoted(tern::test::link_redis_server(directory));
    script += " --port 0 --save '' --logfile /dev/null --unixsocket " + socket;
    run.children.emplace_back("exec " + python + socket);
  } else if (run.of.program == Program::python) {
    script += python;
  } else {
    script += quoted(run.of.program == linked ? LINKED : PLAIN) + arguments + std::to_string(speed);
  }
  run.children.emplace_back(script);
  for (const auto limit = Clock::now() + 60s; !fs::exists(directory / run.file()); std::this_thread::sleep_for(5ms)) {
    if (Clock::now() > limit) throw tern::support::Error(run.file() + " did not start its agent");
  }
  run.client.emplace(tern::client::Target(agent));
}

v1::History stretched(v1::History history, int speed) {
  for (v1::Sample& sample : *history.mutable_samples()) sample.set_uptime_ns(sample.uptime_ns() * speed);
  for (v1::Cycle& cycle : *history.mutable_cycles()) cycle.set_start_ns(cycle.start_ns() * speed);
  v1::Survival& survival = *history.mutable_survival();
  for (int64_t& time : *survival.mutable_times_ns()) time *= speed;
  survival.set_judged_ns(survival.judged_ns() * speed);
  survival.set_fully_judged_ns(survival.fully_judged_ns() * speed);
  return history;
}

bool is_warning(const Diagnosis& diagnosis) { return !diagnosis.findings().empty(); }

bool names_the_fault(const Case& sick, const Diagnosis& diagnosis) {
  return is_warning(diagnosis) && diagnosis.findings(0).kind() == sick.kind &&
         std::regex_search(diagnosis.findings(0).site(), std::regex(std::string(sick.site)));
}

struct Score {
  int sick = 0;
  int called_well = 0;
  int found = 0;
  int named = 0;
  int healthy = 0;
  int warned = 0;
  int cleared = 0;
  // A warning that came and went, in a sick service.
  int flapped = 0;
  std::vector<double> delays;

  bool passes() const { return called_well == 0 && warned == 0 && 10 * named >= 9 * sick; }

  void print(const char* title) const {
    if (sick + healthy == 0) return;
    std::printf(
        "%s\n  %d sick runs: %d ever called well, %d warned of at the end, %d with the right first finding, %d flapped;"
        " first warning after %.0f s at the median, %.0f s at most\n"
        "  %d healthy runs: %d ever warned of once warm, %d well at the end\n",
        title, sick, called_well, found, named, flapped, tern::analysis::quantile(delays, 0.5),
        tern::analysis::quantile(delays, 1), healthy, warned, cleared);
  }
};

// Gives the judge the run as a watcher would have had it at each sample.
void score(const Run& run, const tern::analysis::Circumstances& circumstances, std::initializer_list<Score*> scores) {
  const v1::History& whole = run.looks.back();
  const bool is_sick = run.of.kind != Finding::KIND_UNSPECIFIED;
  v1::History seen;
  *seen.mutable_process() = whole.process();
  std::string story;
  std::string mistake;
  std::optional<double> first_warning;
  bool has_flapped = false;
  auto look = run.looks.begin();
  auto cycle = whole.cycles().begin();
  Diagnosis verdict;
  for (const v1::Sample& sample : whole.samples()) {
    *seen.add_samples() = sample;
    for (; cycle != whole.cycles().end() && cycle->number() <= sample.num_gc(); ++cycle) *seen.add_cycles() = *cycle;
    for (; look != run.looks.end() && !look->survival().times_ns().empty() &&
           *look->survival().times_ns().rbegin() <= sample.uptime_ns();
         ++look) {
      *seen.mutable_survival() = look->survival();
    }
    const Diagnosis::State before = verdict.state();
    verdict = tern::analysis::judge(seen, circumstances);
    const double time = real(sample.uptime_ns()) / kSecond;
    if (verdict.state() != before) story += tern::support::format(" %c%.0f", "?.^WCDE"[verdict.state()], time);
    has_flapped = has_flapped || (first_warning && !is_warning(verdict));
    if (is_warning(verdict) && !first_warning) first_warning = time;
    const bool is_wrong =
        is_sick ? verdict.state() == Diagnosis::WELL && time >= run.of.since + (run.of.since > 0 ? kGrace : 0)
                : is_warning(verdict) && time >= run.of.since;
    if (is_wrong && mistake.empty()) mistake = tern::support::format("at %.0f s: %s", time, verdict.verdict().c_str());
  }
  verdict = tern::analysis::judge(whole, circumstances);
  const bool is_named = is_sick && names_the_fault(run.of, verdict);
  for (Score* each : scores) {
    ++(is_sick ? each->sick : each->healthy);
    (is_sick ? each->called_well : each->warned) += mistake.empty() ? 0 : 1;
    (is_sick ? each->found : each->cleared) +=
        (is_sick ? is_warning(verdict) : verdict.state() == Diagnosis::WELL) ? 1 : 0;
    each->named += is_named ? 1 : 0;
    each->flapped += is_sick && has_flapped ? 1 : 0;
    if (is_sick && first_warning) each->delays.push_back(*first_warning - run.of.since);
  }
  const bool is_right = mistake.empty() && is_sick == is_named;
  std::printf("%-5s %-28s%s\n      %s\n", is_right ? "right" : "WRONG", run.file().c_str(), story.c_str(),
              verdict.verdict().c_str());
  if (!mistake.empty()) std::printf("      %s\n", mistake.c_str());
}

void watch(std::list<Run>& runs, const Options& options, const tern::analysis::Circumstances& circumstances) {
  std::string directory = fs::temp_directory_path() / "tern-corpus-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) throw tern::support::Error::from_errno(errno, "cannot make " + directory);
  const std::shared_ptr<void> cleanup(nullptr, [&](void*) {
    for (Run& run : runs) run.children.clear();
    std::error_code ignored;
    fs::remove_all(directory, ignored);
  });
  const int speed = options.is_short ? kShortSpeed : 1;
  for (Run& run : runs) start(run, directory, speed);
  const auto fetch = [&](const Run& run) { return stretched(tern::client::fetch_history(*run.client), speed); };

  const auto for_each_run = [&](const auto& ask) {
    for (Run& run : runs) {
      try {
        if (run.failure.empty()) ask(run);
      } catch (const tern::support::Error& error) {
        run.failure = error.what();
      }
    }
  };

  const auto end = Clock::now() + std::chrono::seconds(options.seconds) / speed;
  while (Clock::now() < end) {
    // By the service's clock. Without a table, the judge cannot tell the agent's own first pages from a leak.
    std::this_thread::sleep_until(std::min(Clock::now() + 15'000ms / speed, end));
    for_each_run([&](Run& run) {
      v1::History look;
      *look.mutable_survival() = run.client->stats({}, false, true).survival();
      run.looks.push_back(stretched(std::move(look), speed));
    });
  }
  for_each_run([&](Run& run) {
    // A busy machine leaves gaps in so few samples, so the short form has no deadline to speak of.
    const auto limit = Clock::now() + (options.is_short && run.of.kind != Finding::KIND_UNSPECIFIED ? 30s : 0s);
    run.looks.push_back(fetch(run));
    while (Clock::now() < limit && !names_the_fault(run.of, tern::analysis::judge(run.looks.back(), circumstances))) {
      std::this_thread::sleep_for(1s);
      run.looks.back() = fetch(run);
    }
  });
}

fs::path look_path(const fs::path& directory, const Run& run, size_t index) {
  return directory / (run.file() + '.' + std::to_string(index));
}

void save(const Run& run, const fs::path& directory) {
  fs::create_directories(directory);
  for (size_t i = 0; i < run.looks.size(); ++i) {
    std::ofstream file(look_path(directory, run, i), std::ios::binary);
    if (!run.looks[i].SerializeToOstream(&file)) throw tern::support::Error("cannot write in " + directory.string());
  }
  fs::remove(look_path(directory, run, run.looks.size()));
}

void load(Run& run, const fs::path& directory) {
  do {
    const fs::path path = look_path(directory, run, run.looks.size());
    std::ifstream file(path, std::ios::binary);
    if (!file || !run.looks.emplace_back().ParseFromIstream(&file))
      throw tern::support::Error("cannot read " + path.string());
  } while (fs::exists(look_path(directory, run, run.looks.size())));
}

Options parse(std::span<char*> words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view name = words[i];
    const char* const value = name != "--short" && i + 1 < words.size() ? words[++i] : "";
    const int64_t number = tern::base::to_integer<int64_t>(value).value_or(0);
    if (name == "--short") {
      options.is_short = true;
      options.runs = 1;
      options.seconds = 200;
    } else if ((name == "--runs" || name == "--seconds" || name == "--seed") && number > 0 && number < 3000) {
      (name == "--runs" ? options.runs : name == "--seed" ? options.seed : options.seconds) = number;
    } else if ((name == "--keep" || name == "--replay") && *value != 0) {
      (name == "--keep" ? options.keep : options.replay) = value;
    } else if (name == "--only") {
      options.only = value;
    } else {
      throw tern::support::Error(
          "usage: ./dev corpus [--short] [--runs N] [--seconds N] [--seed N] [--only REGEX] [--keep DIRECTORY | "
          "--replay DIRECTORY]");
    }
  }
  return options;
}

int run_corpus(const Options& options) {
  std::list<Run> runs;
  const auto add = [&](std::span<const Case> cases, bool is_held_out) {
    for (const Case& each : cases) {
      for (int64_t i = 0; i < options.runs && (each.is_in_short_form || !options.is_short); ++i) {
        runs.emplace_back(each, options.seed + i, is_held_out);
        if (!std::regex_search(runs.back().title(), std::regex(options.only))) runs.pop_back();
      }
    }
  };
  add(kCases, false);
  add(kLaterCases, true);
  if (runs.empty()) throw tern::support::Error("no service matches " + options.only);

  const tern::analysis::Circumstances circumstances{.name_site = tern::analysis::make_site_namer()};
  if (options.replay.empty()) watch(runs, options, circumstances);
  Score all;
  Score first;
  Score held_out;
  for (Run& run : runs) {
    if (!run.failure.empty()) continue;
    if (!options.replay.empty()) load(run, options.replay);
    if (!options.keep.empty()) save(run, options.keep);
    score(run, circumstances, {&all, run.is_held_out ? &held_out : &first});
  }
  std::puts(
      "\nEach run's states are given with their first second: ? undecided, ^ warming up, . well, W warning, C "
      "critical.");
  first.print("The services that the judge was developed against");
  held_out.print("Those written afterwards");
  if (first.sick + first.healthy < all.sick + all.healthy) all.print("All");
  const auto has_failed = [](const Run& run) { return !run.failure.empty(); };
  for (const Run& run : runs) {
    if (has_failed(run)) std::printf("NOT SCORED: %s\n", run.failure.c_str());
  }
  return all.passes() && std::ranges::none_of(runs, has_failed) ? 0 : 1;
}

}  // namespace
}  // namespace corpus

int main(int argc, char** argv) {
  try {
    return corpus::run_corpus(corpus::parse({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "corpus: %s\n", error.what());
    return 2;
  }
}
