#include "judge/strain.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>

#include "tern/analysis/numbers.h"
#include "tern/base/settings.h"
#include "tern/support/display.h"
#include "tern/support/text.h"

namespace tern::analysis {
namespace {

using std::to_string;
using support::show_bytes;
using v1::Finding;

// With this share of the limit in use after a cycle, the collector works nine times as hard as at GOGC=100.
constexpr double kNearLimit = 0.9;
constexpr double kThrashingCpu = 0.2;
// The default memory limit holds a process at 90% of its container.
constexpr double kNearlyFull = 0.95;
// Assists matter when they take this share of the process's CPU time, and of one processor.
constexpr double kAssistShare = 0.15;
constexpr double kAssistProcessors = 0.05;
constexpr double kLeastAssistTime = 0.2 * kSecond;

// Less waste than this is not worth a warning.
constexpr double kLeastWaste = 16 * kMebibyte;
// Free slots are waste once they are this many times what the heap will put in them before its next cycle.
constexpr double kFragmented = 2;
// A thread's cache may keep 4 MiB of malloc's pages, and its stack has at least 8 KiB.
constexpr double kCachePerStack = 512;
// The threads that the agent starts for its watchers were seen to take up to 76 KiB.
constexpr double kAgentsStacks = 128 << 10;
// Survivors that take less than this share of the pages may as well be bystanders.
constexpr double kLeastSurvivors = 0.01;
// Garbage is a backlog once cycles leave this many times what GOGC allows.
constexpr double kGarbageLeft = 2;
// Destructors are behind once this many wait, for this many seconds each.
constexpr double kLeastPending = 100;
constexpr double kDestructorWait = 2;
// A pool of blocking calls is usual. Beyond this many, threads cost more than the goroutines save.
constexpr double kManyThreads = 32;

constexpr double kWindow = 60 * kSecond;
// A state is a fault once it has lasted this long: a sweep or a burst is over sooner.
constexpr double kLasting = 10 * kSecond;
// A finding stays while its figures are within this share of the threshold, for up to kMemory samples, so that a
// service on the edge gets one answer. The limits' own thresholds are closer together than that allows.
constexpr double kSlack = 0.7;
constexpr double kLimitSlack = 0.95;
constexpr double kFullSlack = 0.98;
constexpr size_t kMemory = 180;

using Samples = std::span<const v1::Sample* const>;

// The minute up to the last of some samples.
struct Window {
  Window(const v1::History& history, Samples all, const Suspects& sites)
      : last(*all.back()), suspects(sites), run(all) {
    // What came before a change of settings says nothing about the present ones.
    const auto too_old = std::find_if(all.rbegin(), all.rend(), [&](const v1::Sample* sample) {
      return real(sample->uptime_ns()) < real(last.uptime_ns()) - kWindow || !have_same_settings(*sample, last);
    });
    samples = {too_old.base(), all.end()};
    first = samples.front();
    const auto& cycles = history.cycles();
    const auto latest = std::find_if(cycles.rbegin(), cycles.rend(),
                                     [&](const v1::Cycle& cycle) { return cycle.start_ns() <= last.uptime_ns(); });
    // A minor cycle also counts old objects that have died.
    const auto full = std::find_if(latest, cycles.rend(), [](const v1::Cycle& cycle) { return !cycle.minor(); });
    live = real(last.heap_live_bytes());
    if (full != cycles.rend()) live = std::min(live, survivors(*full));
    // The pacer also takes holes and a margin off the limit. Its goal shows how much.
    if (latest != cycles.rend() && latest->trigger() == v1::TRIGGER_MEMORY_LIMIT) {
      const double goal = real(std::max(latest->heap_goal_bytes(), last.next_gc_bytes()));
      if (first->uptime_ns() <= latest->start_ns())
        unusable = std::max(real(last.memory_limit_bytes()) - outside_heap(last) - goal, 0.0);
    }
  }

  // The fewest last samples that cover kLasting, or none.
  Samples lasting() const {
    const auto start = std::find_if(samples.rbegin(), samples.rend(), [&](const v1::Sample* sample) {
      return real(last.uptime_ns()) - real(sample->uptime_ns()) >= kLasting;
    });
    return start == samples.rend() ? Samples() : Samples(std::prev(start.base()), samples.end());
  }

  // A threshold as it applies to this window.
  double bar(double threshold, double slack = kSlack) const { return is_lenient ? threshold * slack : threshold; }

  template <typename Field>
  double change(Field field) const {
    return real((last.*field)()) - real((first->*field)());
  }
  double length() const { return change(&v1::Sample::uptime_ns); }
  double gc_cpu() const { return share(change(&v1::Sample::gc_cpu_total_ns), length() * last.procs()); }
  double container_limit() const { return real(last.container().limit_bytes()); }

  std::string describe_work() const {
    return support::format(
        "in the last %s: %.1f cycles a second, %s of the CPU in the collector, %s allocated a second",
        support::show_time(whole(length())).c_str(), share(change(&v1::Sample::num_gc), length() / kSecond),
        support::show_share(gc_cpu()).c_str(),
        show_bytes(share(change(&v1::Sample::total_alloc_bytes), length() / kSecond)).c_str());
  }

  const v1::Sample& last;
  const Suspects& suspects;
  // All that came up to the last, and those of the minute.
  Samples run;
  Samples samples;
  const v1::Sample* first;
  bool is_lenient = false;
  double live = 0;
  double unusable = 0;
};

// Zero if there are no samples.
template <typename Figure>
double quantile_of(Samples samples, double below, Figure figure) {
  std::vector<double> values;
  for (const v1::Sample* sample : samples) values.push_back(real(std::invoke(figure, *sample)));
  return quantile(std::move(values), below);
}

// As GOMEMLIMIT spells it.
std::string in_mebibytes(double bytes) { return to_string(whole(std::ceil(bytes / kMebibyte))) + "MiB"; }

Finding make_finding(Finding::Kind kind, bool critical, double bytes, const std::string& summary) {
  Finding finding;
  finding.set_kind(kind);
  finding.set_severity(critical ? Finding::CRITICAL : Finding::WARNING);
  finding.set_bytes(whole(std::max(bytes, 0.0)));
  finding.set_summary(summary);
  return finding;
}

std::optional<Finding> limit_near_live_data(const Window& window) {
  const double limit = real(window.last.memory_limit_bytes());
  const double outside = outside_heap(window.last);
  const double needed = window.live + window.unusable + outside;
  if (window.last.memory_limit_bytes() == base::kNoLimit || needed < window.bar(kNearLimit, kLimitSlack) * limit)
    return std::nullopt;
  const bool thrashes = window.gc_cpu() >= kThrashingCpu;
  Finding finding = make_finding(
      Finding::LIMIT_NEAR_LIVE_DATA, thrashes || needed >= limit, needed,
      "Live data needs " + show_bytes(needed) + " of the memory limit's " + show_bytes(limit) +
          (thrashes ? ", and the collector is thrashing." : ", which leaves the collector almost no room."));
  finding.add_evidence(show_bytes(window.live) + " of managed objects are live, and " + show_bytes(outside) +
                       " is in malloc, stacks and tables");
  if (window.unusable > 0)
    finding.add_evidence(show_bytes(window.unusable) + " goes to fragmentation and the pacer's margin");
  if (window.length() > 0) finding.add_evidence(window.describe_work());
  const double wanted = needed + window.live / 2 + 8 * kMebibyte;
  const bool fits = window.container_limit() == 0 || wanted <= kNearLimit * window.container_limit();
  if (outside > needed / 2) {
    const std::vector<Suspect> sites = window.suspects.largest(Memory::malloc);
    if (!sites.empty() && sites[0].bytes > outside / 4) {
      finding.set_site(sites[0].site);
      finding.add_evidence("about " + show_bytes(sites[0].bytes) + " is " + sites[0].show());
    }
    finding.set_next_step(
        "Most of it is memory that no cycle can free: see what holds it with `tern rss` and `tern profile TARGET heap "
        "--top`. If all of it is needed, the limit must be " +
        in_mebibytes(wanted) + '.');
    return finding;
  }
  finding.set_next_step(
      (fits ? "Raise GOMEMLIMIT to " + in_mebibytes(wanted)
            : "Give the container " + in_mebibytes(wanted / kNearLimit) + ", and let GOMEMLIMIT follow it") +
      ", or find what holds the memory with `tern rss` and `tern heap`.");
  return finding;
}

std::optional<Finding> goal_above_container_limit(const Window& window) {
  const v1::Sample& now = window.last;
  const double limit = window.container_limit();
  const double peak = real(now.next_gc_bytes()) + outside_heap(now);
  // Under a lower memory limit, the goal passes the container's only with live data, which is another finding.
  if (limit == 0 || now.total_alloc_bytes() == 0 || peak <= window.bar(limit, kLimitSlack) ||
      real(now.memory_limit_bytes()) < limit) {
    return std::nullopt;
  }
  const bool has_limit = now.memory_limit_bytes() != base::kNoLimit;
  const bool has_goal = has_limit || now.gc_percent() >= 0;
  Finding finding = make_finding(Finding::GOAL_ABOVE_CONTAINER_LIMIT, true, has_goal ? peak : limit,
                                 (has_goal ? "The heap's goal takes the process to " + show_bytes(peak) + ", above"
                                           : "The heap has no goal, and will pass") +
                                     " the container's limit of " + show_bytes(limit) + ", where the kernel kills it.");
  finding.add_evidence("GOGC is " + support::show_gc_percent(now.gc_percent()) + ", and GOMEMLIMIT is " +
                       support::show_memory_limit(now.memory_limit_bytes()));
  finding.add_evidence("the heap holds " + show_bytes(now.heap_alloc_bytes()) + ", of which the last cycle marked " +
                       show_bytes(now.heap_live_bytes()) + "; " + show_bytes(outside_heap(now)) + " is outside it");
  finding.set_next_step(
      "Unset GOMEMLIMIT, which then is 90% of the container's limit; until the next start, `tern set "
      "TARGET memlimit=90%` does the same.");
  return finding;
}

std::optional<Finding> container_nearly_full(const Window& window) {
  const double limit = window.container_limit();
  const double charge = firm_charge(window.last);
  if (limit == 0 || charge < window.bar(kNearlyFull, kFullSlack) * limit) return std::nullopt;
  const v1::Container& container = window.last.container();
  Finding finding = make_finding(Finding::CONTAINER_NEARLY_FULL, true, charge,
                                 "The container holds " + show_bytes(charge) + " of its " + show_bytes(limit) +
                                     " in memory that the kernel cannot take back.");
  finding.add_evidence(show_bytes(container.anonymous_bytes()) + " is anonymous memory, and this process has " +
                       show_bytes(own_memory(window.last)) + " of that");
  finding.add_evidence(show_bytes(container.shared_bytes()) + " is tmpfs and shared memory, and " +
                       show_bytes(container.kernel_bytes()) + " is the kernel's");
  finding.set_next_step(
      "See where it is with `tern rss`. Give the container more, or lower GOMEMLIMIT by what others use.");
  return finding;
}

std::optional<Finding> assist_stalls(const Window& window) {
  const double assists = window.change(&v1::Sample::gc_assist_cpu_total_ns);
  const double of_process = std::min(share(assists, window.change(&v1::Sample::cpu_total_ns)), 1.0);
  if (assists < window.bar(std::max(kLeastAssistTime, kAssistProcessors * window.length())) ||
      of_process < window.bar(kAssistShare)) {
    return std::nullopt;
  }
  Finding finding = make_finding(Finding::ASSIST_STALLS, false, 0,
                                 "Allocation outruns the collector, so goroutines spend " +
                                     support::show_share(of_process) + " of the process's CPU time helping it.");
  finding.add_evidence("assists took " + support::show_time(whole(assists)) + " of CPU time");
  finding.add_evidence(window.describe_work());
  const double goal = real(window.last.next_gc_bytes());
  const bool is_limited = goal + outside_heap(window.last) > kNearLimit * real(window.last.memory_limit_bytes());
  const std::string setting = is_limited || window.last.gc_percent() < 0
                                  ? "memlimit=" + in_mebibytes(real(window.last.memory_limit_bytes()) + goal)
                                  : "gogc=" + to_string(std::max<int64_t>(int64_t{2} * window.last.gc_percent(), 100));
  finding.set_next_step("See what more memory would buy with `tern whatif TARGET " + setting +
                        "`, or what allocates with `tern profile TARGET allocs`.");
  return finding;
}

// Sets the site whose few objects keep the pages, if one has most of them.
void blame_survivors(const Window& window, Memory memory, double in_use, Finding& finding) {
  const std::vector<Suspect> sites = window.suspects.largest(memory);
  if (sites.empty() || sites[0].bytes < in_use / 4) return;
  finding.set_type(sites[0].type);
  finding.set_site(sites[0].site);
  finding.add_evidence("the largest part of what is in them is " + sites[0].show());
}

// The threads' caches, and what was allocated before the agent started, are not sampled and look like free slots too.
bool has_held_a_batch(const Window& window, double pages) {
  if (window.suspects.malloc_peak() >= pages / 2) return true;
  // One that came and went between two of the agent's readings left a step in the pages, and survivors of that time.
  const auto step =
      std::ranges::find_if(window.run, [&](const v1::Sample* each) { return malloc_of(*each) >= pages / 2; });
  if (step == window.run.begin() || step == window.run.end()) return false;
  const auto could_fill_caches = [&](double stacks) { return kCachePerStack * (stacks - kAgentsStacks) >= pages / 2; };
  const double stacks = real(window.last.ledger().stack_bytes());
  // The survivors may be too few to have been sampled. They need not have been, if nothing else explains so steep a
  // step.
  const bool is_steep = std::any_of(window.run.begin(), step, [&](const v1::Sample* each) {
    return real((*step)->uptime_ns() - each->uptime_ns()) <= kFinestBin * kSecond && malloc_of(*each) < pages / 4;
  });
  if (is_steep && !could_fill_caches(stacks)) return true;
  return !could_fill_caches(stacks - real(window.run.front()->ledger().stack_bytes())) &&
         window.suspects.malloc_born_around(real((*step)->uptime_ns()) / kSecond) >= kLeastSurvivors * pages;
}

std::optional<Finding> fragmentation(const Window& window) {
  const auto holes = [](const v1::Sample& sample) {
    return real(sample.heap_inuse_bytes()) - real(sample.heap_alloc_bytes());
  };
  double wasted = quantile_of(window.lasting(), 0, holes);
  double pages = real(window.last.heap_inuse_bytes());
  // The heap grows back into its holes, up to its goal.
  const double needed =
      std::max(real(window.last.heap_alloc_bytes()), std::min(real(window.last.next_gc_bytes()), 2 * window.live));
  const bool is_managed = wasted >= window.bar(std::max(kLeastWaste, kFragmented * needed));
  if (!is_managed) {
    const std::optional<double> in_use = window.suspects.malloc_in_use();
    if (!in_use) return std::nullopt;
    pages = quantile_of(window.lasting(), 0, [](const v1::Sample& sample) { return sample.ledger().malloc_bytes(); });
    wasted = pages - *in_use;
    // The blocks are only an estimate, so the bar is higher.
    if (wasted < window.bar(2 * std::max(kLeastWaste, kFragmented * *in_use)) || !has_held_a_batch(window, pages))
      return std::nullopt;
  }
  Finding finding = make_finding(Finding::FRAGMENTATION, false, wasted,
                                 "Fragmentation wastes " + show_bytes(wasted) + ", which is " +
                                     support::show_share(share(wasted, pages)) +
                                     (is_managed ? " of the managed heap's pages." : " of malloc's pages."));
  finding.add_evidence(show_bytes(pages) + " of pages hold " + show_bytes(pages - wasted) +
                       ", and nothing is ever moved to empty one");
  blame_survivors(window, is_managed ? Memory::managed : Memory::malloc, pages - wasted, finding);
  finding.set_next_step(
      "A few survivors of a large batch keep its pages. Copy those that stay once the batch has gone, or keep them "
      "by value in one container.");
  return finding;
}

std::optional<Finding> destructor_backlog(const Window& window) {
  const Samples lasting = window.lasting();
  if (lasting.empty()) return std::nullopt;
  const double pending = quantile_of(lasting, 0.5, &v1::Sample::destructors_pending);
  const bool is_stuck = lasting.front()->destructors_run() == window.last.destructors_run() &&
                        quantile_of(lasting, 0, &v1::Sample::destructors_pending) > 0;
  const double seconds = (real(window.last.uptime_ns()) - real(lasting.front()->uptime_ns())) / kSecond;
  const double rate = (real(window.last.destructors_run()) - real(lasting.front()->destructors_run())) / seconds;
  if (!is_stuck && pending < window.bar(std::max(kLeastPending, kDestructorWait * rate))) return std::nullopt;
  const std::string waiting =
      support::show_count(whole(is_stuck ? real(window.last.destructors_pending()) : pending), "object");
  Finding finding =
      make_finding(Finding::DESTRUCTOR_BACKLOG, false, real(window.last.ledger().garbage_bytes()),
                   is_stuck ? "Destructors are blocked, with a backlog of " + waiting + '.'
                            : "Destructors have a backlog of " + waiting + ", which is " +
                                  support::show_time(whole(share(pending, rate) * kSecond)) + " of their work.");
  finding.add_evidence(support::format("%.0f ran a second in the last %.0f s", rate, seconds));
  finding.add_evidence("what they own stays until they run, and allocation may wait for them");
  finding.set_next_step(
      "See what they wait for with `tern profile TARGET goroutine --debug 1`. Move slow or blocking work out of the "
      "destructor, to a close() or a goroutine. No setting helps.");
  return finding;
}

std::optional<Finding> garbage_backlog(const Window& window) {
  const v1::Sample& now = window.last;
  if (window.lasting().empty()) return std::nullopt;
  const double garbage =
      quantile_of(window.samples, 0, [](const v1::Sample& sample) { return sample.ledger().garbage_bytes(); });
  const bool is_off = now.gc_percent() < 0;
  // With GOGC=off and a limit, garbage is meant to fill it.
  if (is_off && now.memory_limit_bytes() != base::kNoLimit) return std::nullopt;
  const double cycles = window.change(&v1::Sample::num_gc);
  const double allowed = window.live * std::max(now.gc_percent() / 100.0, 1.0);
  if ((is_off ? cycles > 0 : cycles < 2) || garbage < window.bar(std::max(kLeastWaste, kGarbageLeft * allowed)))
    return std::nullopt;
  const std::string amount = show_bytes(is_off ? real(now.ledger().garbage_bytes()) : garbage);
  Finding finding =
      make_finding(Finding::GARBAGE_BACKLOG, false, garbage,
                   is_off ? "Nothing starts a cycle, so a backlog of up to " + amount + " of garbage waits for one."
                          : "A backlog of " + amount + " of garbage outlasts every cycle.");
  finding.add_evidence(is_off ? "GOGC and GOMEMLIMIT are both off" : show_bytes(window.live) + " is live");
  finding.add_evidence(window.describe_work());
  finding.set_next_step(is_off ? "Set GOGC or GOMEMLIMIT. `tern gc` collects once."
                               : "Garbage stays until the destructors that can reach it have run. Give short-lived "
                                 "objects members that need none, such as tern::String and tern::Vector.");
  return finding;
}

std::optional<Finding> blocked_threads(const Window& window) {
  const double threads = quantile_of(window.lasting(), 0.5, &v1::Sample::blocked_threads);
  if (threads < window.bar(std::max(kManyThreads, 2.0 * window.last.procs()))) return std::nullopt;
  const std::optional<Suspect> line = window.suspects.busiest_blocker();
  Finding finding = make_finding(Finding::BLOCKED_THREADS, false, 0,
                                 "Goroutines block " + support::show_count(whole(threads), "thread") +
                                     (line ? ", most of all in " + line->site : "") + '.');
  finding.add_evidence("each call that blocks keeps a thread, and GOMAXPROCS is " + to_string(window.last.procs()));
  if (line) {
    finding.set_site(line->site);
    finding.add_evidence(to_string(whole(line->bytes)) + " were in that line at the last count");
  }
  finding.set_next_step(
      "Wait there with Tern's own sleep, locks or sockets, which need no thread, or bound the calls with a Semaphore.");
  return finding;
}

using Check = std::optional<Finding> (*)(const Window&);

// A finding starts at its threshold, and lasts for as long as it stays near that.
std::optional<Finding> apply(Check check, const v1::History& history, Samples samples, const Suspects& suspects) {
  std::optional<Finding> now;
  for (size_t back = 0; back < std::min(samples.size(), kMemory); ++back) {
    Window window(history, samples.first(samples.size() - back), suspects);
    if (!have_same_settings(window.last, *samples.back())) break;
    window.is_lenient = true;
    std::optional<Finding> near = check(window);
    if (!near) break;
    if (back == 0) now = std::move(near);
    window.is_lenient = false;
    if (check(window)) return now;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Finding> find_strain(const v1::History& history, const Gauges& gauges, const Suspects& suspects) {
  std::vector<Finding> findings;
  const auto add = [&](Check check) {
    const std::optional<Finding> finding = apply(check, history, gauges.samples, suspects);
    if (finding) findings.push_back(*finding);
    return finding.has_value();
  };
  const bool is_unguarded = add(goal_above_container_limit);
  const bool is_behind = add(destructor_backlog) || (!is_unguarded && add(garbage_backlog));
  add(fragmentation);
  // A full container and assists are symptoms of the others, with the same cure.
  const bool is_squeezed = add(limit_near_live_data);
  if (!is_squeezed && !is_unguarded) add(container_nearly_full);
  if (!is_squeezed && !is_behind) add(assist_stalls);
  add(blocked_threads);
  return findings;
}

}  // namespace tern::analysis
