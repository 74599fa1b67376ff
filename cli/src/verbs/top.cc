#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "tables.h"
#include "terminal.h"
#include "tern/analysis/numbers.h"
#include "tern/base/nanos.h"
#include "tern/client/watcher.h"
#include "tern/proto/cycle_record.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

using namespace std::chrono_literals;
using support::show_bytes;
using support::show_time;
using v1::Sample;

constexpr size_t kKept = 300;  // Samples and cycles: more than a wide or tall screen shows.
constexpr base::Nanos kStale = 4 * base::kSecond;

struct Arguments {
  std::string target;
  bool json = false;
  uint64_t count = 0;
};

struct Gauge {
  const char* label;
  double (*value)(const Sample& before, const Sample& now);
  std::string (*show)(double value);
  bool needs_runtime;
};

template <auto kField>
double level(const Sample& /*before*/, const Sample& now) {
  return static_cast<double>((now.*kField)());
}

// Per nanosecond.
template <auto kField>
double rate(const Sample& before, const Sample& now) {
  const auto time = static_cast<double>(now.uptime_ns() - before.uptime_ns());
  return time > 0 ? (level<kField>(now, now) - level<kField>(before, before)) / time : 0;
}

std::string show_number(double value) { return support::format("%.0f", value); }

constexpr Gauge kGauges[] = {
    {"Resident", level<&Sample::resident_bytes>, show_bytes, false},
    {"malloc", level<&Sample::malloc_bytes>, show_bytes, false},
    {"Heap", level<&Sample::heap_alloc_bytes>, show_bytes, true},
    {"Live", level<&Sample::heap_live_bytes>, show_bytes, true},
    {"Allocation", rate<&Sample::total_alloc_bytes>, [](double value) { return show_bytes(value * 1e9) + "/s"; }, true},
    {"CPU", rate<&Sample::cpu_total_ns>, support::show_share, false},
    {"GC CPU",
     [](const Sample& before, const Sample& now) {
       return rate<&Sample::gc_cpu_total_ns>(before, now) / std::max(now.procs(), 1);
     },
     support::show_share, true},
    {"Goroutines", level<&Sample::goroutines>, show_number, true},
    {"Runnable", level<&Sample::runnable_goroutines>, show_number, true},
};

// Scaled from zero to the greatest.
std::string sparkline(const std::vector<double>& values) {
  constexpr const char* kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const double top = std::ranges::max(values);
  std::string line;
  for (const double value : values) line += kBars[value > 0 ? std::lround(value / top * 7) : 0];
  return line;
}

// What is known of the present run. One thread feeds it, and another may draw it.
class Board final : public client::Observer {
 public:
  // `on_sample` runs on the feeding thread, for each new one once the backlog is in.
  explicit Board(std::function<void(const Board&, const Sample&)> on_sample) : on_sample_(std::move(on_sample)) {}

  void connected(const v1::Process& process, bool restarted) override {
    const std::lock_guard lock(mutex_);
    patience_.connected();
    process_ = process;
    problem_.clear();
    if (!restarted) return;
    ++restarts_;
    samples_.clear();
    cycles_.clear();
  }

  void received(const v1::WatchResponse& batch) override {
    const auto append = [](auto& kept, const auto& fresh) {
      kept.insert(kept.end(), fresh.begin(), fresh.end());
      while (kept.size() > kKept) kept.pop_front();
    };
    {
      const std::lock_guard lock(mutex_);
      last_heard_ = support::now();
      append(samples_, batch.samples());
      append(cycles_, batch.cycles());
    }
    if (batch.behind() || samples_.empty() || samples_.back().unix_ns() == announced_) return;
    announced_ = samples_.back().unix_ns();
    on_sample_(*this, samples_.back());
  }

  void failed(const client::Failure& failure) override {
    if (!patience_.judge(failure)) return;
    if (failure.kind == client::Failure::Kind::exited) throw support::Error(failure.message);
    const std::lock_guard lock(mutex_);
    problem_ = failure.message;
  }

  std::string draw(Screen::Size size) const {
    const std::lock_guard lock(mutex_);
    if (samples_.empty()) return "Connecting...\n";
    std::string text = show_process(process_, samples_.back());
    if (restarts_ != 0)
      text += restarts_ == 1 ? ", after a restart" : support::format(", after %d restarts", restarts_);
    text += '\n' + status() + "\n\n" + gauges(size.columns);
    if (process_.preloaded()) return text;
    const size_t used = std::ranges::count(text, '\n') + 2;
    return text + '\n' + cycles(size.rows - std::min(size.rows, used));
  }

 private:
  std::string status() const {
    if (!problem_.empty()) return "DOWN: " + support::printable(problem_);
    if (support::now() - last_heard_ > kStale) return "SILENT for " + show_time(support::now() - last_heard_);
    if (process_.preloaded()) return "";
    const Sample& now = samples_.back();
    const bool limited = now.memory_limit_bytes() != INT64_MAX;
    return "GOGC " + support::show_gc_percent(now.gc_percent()) + ", GOMAXPROCS " + std::to_string(now.procs()) +
           (limited
                ? ", " + show_bytes(now.limit_used_bytes()) + " of a limit of " + show_bytes(now.memory_limit_bytes())
                : ", no memory limit") +
           (limited || now.gc_percent() >= 0 ? ", goal " + show_bytes(now.next_gc_bytes()) : "");
  }

  std::string gauges(size_t columns) const {
    constexpr size_t kBeforeLine = 25;
    const size_t shown = std::clamp<size_t>(columns - std::min(columns, kBeforeLine), 1, samples_.size());
    std::string text;
    for (const Gauge& gauge : kGauges) {
      if (gauge.needs_runtime && process_.preloaded()) continue;
      std::vector<double> values;
      for (size_t i = samples_.size() - shown; i < samples_.size(); ++i) {
        values.push_back(gauge.value(samples_[i == 0 ? 0 : i - 1], samples_[i]));
      }
      text += support::format("%-10s %11s  %s\n", gauge.label, gauge.show(values.back()).c_str(),
                              sparkline(values).c_str());
    }
    return text;
  }

  std::string cycles(size_t room) const {
    std::vector<Row> rows{{"CYCLE", "TRIGGER", "PAUSE", "MARK", "ASSIST", "HEAP", "LIVE"}};
    for (auto cycle = cycles_.rbegin(); cycle != cycles_.rend() && rows.size() <= room; ++cycle) {
      rows.push_back({std::to_string(cycle->number()),
                      trigger_name(proto::to_record(*cycle).trigger) + std::string(cycle->minor() ? " (minor)" : ""),
                      show_time(analysis::pause_of(*cycle)), show_time(cycle->mark_ns()),
                      show_time(cycle->assist_cpu_ns()), show_bytes(cycle->heap_end_bytes()),
                      show_bytes(cycle->heap_marked_bytes())});
    }
    return show_table(rows, "rlrrrrr");
  }

  const std::function<void(const Board&, const Sample&)> on_sample_;
  client::Patience patience_;
  int64_t announced_ = 0;
  mutable std::mutex mutex_;
  v1::Process process_;
  std::deque<Sample> samples_;
  std::deque<v1::Cycle> cycles_;
  std::string problem_;
  base::Nanos last_heard_ = support::now();
  int restarts_ = 0;
};

void run(const Arguments& arguments) {
  const client::Client client{client::Target(arguments.target)};
  const std::unique_ptr<Screen> screen = arguments.json ? nullptr : Screen::open();
  std::stop_source done;
  uint64_t shown = 0;
  Board board([&](const Board& self, const Sample& sample) {
    if (!screen) output((arguments.json ? proto::to_json(sample) : self.draw({})) + '\n');
    if (++shown == arguments.count) done.request_stop();
  });
  if (!screen) return client::watch(client, board, done.get_token());

  auto watching = std::async(std::launch::async, [&] { client::watch(client, board, done.get_token()); });
  try {
    while (!Screen::user_is_leaving() && watching.wait_for(100ms) == std::future_status::timeout) {
      Screen::draw(board.draw(Screen::size()));
    }
  } catch (...) {
    done.request_stop();
    throw;
  }
  done.request_stop();
  watching.get();
}

}  // namespace

Verb top_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "top",
      .summary = "Show a service's memory, CPU and cycles live in the terminal",
      .details =
          R"(Each bar is a second, scaled from zero to the row's peak. CPU is of one core, and GC CPU of GOMAXPROCS.
Press q to leave. Into a pipe, it prints a plain frame each second.

Examples:
  tern top $(pidof cache)
  tern top $(pidof cache) --json --count 60 > minute.jsonl)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"--json", "", "Print a JSON object per second", &arguments->json},
                  {"-n,--count", "N", "Exit after N samples", &arguments->count}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
