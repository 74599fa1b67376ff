#include "routes/metrics.h"

#include <absl/strings/str_replace.h>

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

// As Prometheus's text format reads it.
std::string in_quotes(const std::string& text) {
  return '"' + absl::StrReplaceAll(support::printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

double seconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / base::kSecond; }

class Exposition {
 public:
  // A name that ends in _total is a counter's.
  template <class Number>
  void add(const std::string& name, Number value, const char* help, const std::string& labels = "") {
    describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name + labels, value);
  }

  void describe(const std::string& name, const char* type, const char* help) {
    text_ += "# HELP " + name + ' ' + help + "\n# TYPE " + name + ' ' + type + '\n';
  }

  template <class Number>
  void sample(const std::string& series, Number value) {
    std::array<char, 32> digits{};
    std::to_chars(digits.begin(), digits.end() - 1, value);
    text_ += series + ' ' + digits.data() + '\n';
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_process(const v1::StatsResponse& stats, Exposition& out) {
  const v1::Process& process = stats.process();
  const v1::Sample& now = stats.sample();
  const v1::Details& details = stats.details();
  out.add("tern_info", 1, "Which program this is.",
          "{program=" + in_quotes(process.name()) + ",host=" + in_quotes(process.host()) +
              ",version=" + in_quotes(process.tern_version()) + '}');
  out.add("process_cpu_seconds_total", seconds(now.cpu_total_ns()), "User and system CPU time.");
  out.add("process_resident_memory_bytes", now.resident_bytes(), "Resident memory.");
  out.add("process_virtual_memory_bytes", details.virtual_bytes(), "Address space, most of it only reserved.");
  out.add("process_virtual_memory_max_bytes", details.max_virtual_bytes(), "The limit on address space.");
  out.add("process_open_fds", details.open_fds(), "Open file descriptors.");
  out.add("process_max_fds", details.max_fds(), "The limit on file descriptors.");
  out.add("process_start_time_seconds", seconds(process.start_unix_ns()), "When the process started, in Unix time.");
  out.add("go_threads", details.threads(), "OS threads.");
  out.add("go_memstats_heap_idle_bytes", now.heap_idle_bytes() + now.heap_released_bytes(),
          "Free pages of the heap, resident or not.");
  out.add("go_memstats_heap_released_bytes", now.heap_released_bytes(), "Free pages that were given back to the OS.");
  out.add("tern_malloc_bytes", now.malloc_bytes(), "Memory of malloc and new.");
}

void add_heap(const v1::Sample& now, Exposition& out) {
  const uint64_t heap_sys = now.heap_inuse_bytes() + now.heap_idle_bytes() + now.heap_released_bytes();
  for (const char* name : {"go_memstats_alloc_bytes", "go_memstats_heap_alloc_bytes"}) {
    out.add(name, now.heap_alloc_bytes(), "Managed objects that the last cycle kept, and all allocated since.");
  }
  for (const char* name : {"go_memstats_alloc_bytes_total", "go_gc_heap_allocs_bytes_total"}) {
    out.add(name, now.total_alloc_bytes(), "Managed objects allocated since the start.");
  }
  for (const char* name : {"go_memstats_next_gc_bytes", "go_gc_heap_goal_bytes"}) {
    out.add(name, now.next_gc_bytes(), "The heap's goal.");
  }
  for (const char* name : {"go_memstats_stack_inuse_bytes", "go_gc_scan_stack_bytes"}) {
    out.add(name, now.stack_bytes(), "Stack that the last full cycle scanned.");
  }
  out.add("go_memstats_mallocs_total", now.mallocs(), "The number of managed objects allocated.");
  out.add("go_memstats_frees_total", now.frees(), "The number of managed objects freed.");
  out.add("go_memstats_heap_objects", now.mallocs() - now.frees(), "Managed objects, dead but unswept ones included.");
  out.add("go_gc_heap_live_bytes", now.heap_live_bytes(), "Managed objects that the last cycle marked.");
  out.add("go_memstats_heap_inuse_bytes", now.heap_inuse_bytes(), "Pages that hold managed objects.");
  out.add("go_memstats_heap_sys_bytes", heap_sys, "Pages of the managed heap, in use or free.");
  out.add("go_memstats_sys_bytes", now.limit_used_bytes() + now.heap_released_bytes(),
          "What counts against the memory limit, and the released pages.");
  out.add("tern_memory_limit_used_bytes", now.limit_used_bytes(), "What counts against the memory limit.");
}

void add_collector(const v1::Sample& now, const v1::Details& details, Exposition& out) {
  out.describe("go_gc_duration_seconds", "summary", "The pauses of a cycle, added up. Quantiles are of the last 256.");
  constexpr std::array kQuantiles{"0", "0.25", "0.5", "0.75", "1"};
  for (int i = 0; i < std::min<int>(details.pause_quantiles_ns_size(), kQuantiles.size()); ++i) {
    out.sample("go_gc_duration_seconds{quantile=" + in_quotes(kQuantiles[i]) + '}',
               seconds(details.pause_quantiles_ns(i)));
  }
  out.sample("go_gc_duration_seconds_sum", seconds(now.pause_total_ns()));
  out.sample("go_gc_duration_seconds_count", now.num_gc());
  out.add("go_gc_gogc_percent", static_cast<uint64_t>(int64_t{now.gc_percent()}), "GOGC. As in Go, off is 2^64-1.");
  out.add("go_gc_gomemlimit_bytes", now.memory_limit_bytes(), "GOMEMLIMIT, or 2^63-1.");
  out.add("go_gc_cycles_total_gc_cycles_total", now.num_gc(), "Cycles.");
  out.add("go_gc_cycles_forced_gc_cycles_total", now.num_forced_gc(), "Cycles that were asked for.");
  out.add("go_gc_cycles_automatic_gc_cycles_total", now.num_gc() - now.num_forced_gc(),
          "Cycles that were not asked for.");
  out.add("go_memstats_last_gc_time_seconds", seconds(details.last_gc_unix_ns()), "When the last cycle ended.");
  out.add("go_cpu_classes_gc_total_cpu_seconds_total", seconds(now.gc_cpu_total_ns() + now.gc_idle_cpu_total_ns()),
          "The collector's CPU time, with idle marking.");
  out.add("go_cpu_classes_gc_mark_idle_cpu_seconds_total", seconds(now.gc_idle_cpu_total_ns()),
          "Marking on idle processors.");
  out.add("tern_gc_cpu_seconds_total", seconds(now.gc_cpu_total_ns()),
          "The collector's CPU time, without idle marking.");
  out.add("tern_gc_minor_cycles_total", now.num_minor_gc(), "Cycles that traced only young objects.");
  out.add("tern_destructors_run_total", now.destructors_run(), "Destructors of managed objects that have run.");
  out.add("tern_destructors_pending", now.destructors_pending(), "Destructors that are due.");
}

void add_scheduler(const v1::Sample& now, const v1::Details& details, Exposition& out) {
  out.add("go_goroutines", now.goroutines(), "Goroutines, apart from the runtime's own.");
  out.add("go_sched_gomaxprocs_threads", now.procs(), "GOMAXPROCS.");
  out.add("go_sched_goroutines_runnable_goroutines", now.runnable_goroutines(),
          "Goroutines that wait for a processor.");
  out.add("go_sched_goroutines_created_goroutines_total", details.goroutines_created(), "Goroutines started.");
  out.add("tern_sched_switches_total", details.goroutine_switches(), "Turns that goroutines have had.");
  out.add("tern_sched_handoffs_total", details.handoffs(),
          "Processors taken from a goroutine that blocked its thread or ran too long.");
}

// Every state and kind has a series all the time, so that a rule never has to tell zero from absent.
void add_verdict(const v1::Diagnosis& diagnosis, Exposition& out) {
  const auto each_value = [](const google::protobuf::EnumDescriptor& type, const auto& use) {
    for (int i = 0; i < type.value_count(); ++i)
      use(type.value(i)->number(), in_quotes(support::lower_case(type.value(i)->name())));
  };
  out.describe("tern_verdict", "gauge", "1 for the state that the verdict has, as in `tern doctor`.");
  each_value(*v1::Diagnosis::State_descriptor(), [&](int state, const std::string& name) {
    out.sample("tern_verdict{state=" + name + '}', state == diagnosis.state() ? 1 : 0);
  });
  out.describe("tern_finding_severity", "gauge", "Of the worst finding of a kind: 0 for none, 1 warning, 2 critical.");
  each_value(*v1::Finding::Kind_descriptor(), [&](int kind, const std::string& name) {
    int worst = 0;
    for (const v1::Finding& finding : diagnosis.findings()) {
      if (finding.kind() == kind) worst = std::max<int>(worst, finding.severity());
    }
    if (kind != v1::Finding::KIND_UNSPECIFIED) out.sample("tern_finding_severity{kind=" + name + '}', worst);
  });
  out.add("tern_verdict_watched_seconds", seconds(diagnosis.watched_ns()), "How much of the run the verdict covers.");
  out.add("tern_smallest_leak_bytes_per_second", diagnosis.smallest_leak_bytes_per_second(),
          "While the verdict is well, the slowest leak that it would have found.");
  out.add("tern_live_growth_bytes_per_second", diagnosis.live_bytes_per_second(), "How fast live data keeps rising.");
  out.add("tern_malloc_growth_bytes_per_second", diagnosis.malloc_bytes_per_second(),
          "How fast malloc memory keeps rising.");
  out.add("tern_goroutine_growth_per_second", diagnosis.goroutines_per_second(), "How fast goroutines keep rising.");
}

std::string metrics(const v1::StatsResponse& stats, const v1::Diagnosis& diagnosis) {
  Exposition out;
  add_process(stats, out);
  // Just after a restart, the verdict is still the last run's.
  add_verdict(diagnosis.process().instance() == stats.process().instance() ? diagnosis : v1::Diagnosis(), out);
  if (stats.process().preloaded()) return out.text();
  out.add("go_info", 1, "The runtime's version.",
          "{version=" + in_quotes("tern" + stats.process().tern_version()) + '}');
  add_heap(stats.sample(), out);
  add_collector(stats.sample(), stats.details(), out);
  add_scheduler(stats.sample(), stats.details(), out);
  return out.text();
}

// Labels come from the command line alone, so a target's series stay the same while it is down.
std::string discovery(const Fleet& fleet, const BaseUrl& base) {
  auto groups = nlohmann::json::array();
  for (const auto& member : fleet.members()) {
    if (member->is_file()) continue;
    const std::string& name = member->path_name();
    nlohmann::json labels{{"__metrics_path__", base.path + "t/" + name + "/metrics"}, {"instance", name}};
    if (!base.scheme.empty()) labels["__scheme__"] = base.scheme;
    groups.push_back({{"targets", {base.authority}}, {"labels", labels}});
  }
  return groups.dump() + '\n';
}

}  // namespace

void add_metrics_routes(HttpServer& server, const Fleet& fleet, Errands& errands,
                        const std::optional<BaseUrl>& public_url) {
  fleet.route(server, "/metrics", [&errands](const Request& request, const auto& member) {
    errands.run(request, [member](const std::stop_token& stop) -> Errands::Reply {
      const v1::StatsResponse stats = member->client()->stats(stop);
      return {"text/plain; version=0.0.4; charset=utf-8", metrics(stats, member->health().diagnosis())};
    });
  });
  server.route("/api/targets", [&fleet, public_url](const Request& request) {
    request.reply("application/json",
                  discovery(fleet, public_url.value_or(BaseUrl{.authority = request.header("Host")})));
  });
}

}  // namespace tern::dashboards
