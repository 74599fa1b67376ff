#include "sampler.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "accounting/container_memory.h"
#include "malloc_link.h"
#include "tern/base/internal/os.h"
#include "tern/base/process.h"
#include "tern/gc/stats.h"
#include "tern/sched/internal/inspect.h"
#include "tern/support/secrets.h"
#include "tern/support/text.h"

namespace tern::agent {
namespace {

v1::Process describe_process(bool preloaded) {
  // Cycle numbers outlive an agent, so a second agent in this process must be the same run to its watchers.
  static const std::string instance = support::random_id();
  utsname system{};
  uname(&system);
  v1::Process process;
  process.set_instance(instance + '-' + std::to_string(getpid()));
  process.set_name(support::valid_utf8(program_invocation_short_name));
  process.set_host(support::valid_utf8(system.nodename));
  process.set_pid(getpid());
  process.set_start_unix_ns(base::unix_time() - (base::now() - base::start_time()));
  process.set_tern_version(TERN_VERSION);
  process.set_preloaded(preloaded);
  return process;
}

void add_pause_quantiles(uint64_t cycles, v1::Details& details) {
  constexpr size_t kWindow = 256;
  std::vector<CycleRecord> records(kWindow);
  records.resize(read_cycles(cycles - std::min(cycles, kWindow), records));
  const auto pause = [](const CycleRecord& record) { return record.start_pause + record.end_pause; };
  std::ranges::sort(records, {}, pause);
  for (size_t quarter = 0; quarter <= 4; ++quarter) {
    const size_t index = std::min(records.size() * quarter / 4, records.size() - 1);
    details.add_pause_quantiles_ns(records.empty() ? 0 : pause(records[index]));
  }
}

}  // namespace

v1::Details measure_details() {
  const sched::SchedulerStats scheduler = sched::scheduler_stats();
  const MemStats stats = mem_stats();
  v1::Details details;
  details.set_threads(base::os_thread_count());
  details.set_open_fds(base::open_descriptors());
  details.set_max_fds(base::descriptor_limit());
  details.set_virtual_bytes(base::virtual_bytes());
  details.set_max_virtual_bytes(base::address_space_limit());
  details.set_goroutines_created(scheduler.goroutines_created);
  details.set_goroutine_switches(scheduler.switches);
  details.set_handoffs(scheduler.handoffs);
  details.set_last_gc_unix_ns(stats.last_gc_unix);
  add_pause_quantiles(stats.num_gc, details);
  return details;
}

v1::Sample Sampler::measure(bool fresh_ledger) const {
  const MemStats stats = mem_stats();
  v1::Sample sample;
  sample.set_unix_ns(base::unix_time());
  sample.set_uptime_ns(base::now() - base::start_time());
  sample.set_heap_alloc_bytes(stats.heap_alloc);
  sample.set_heap_live_bytes(stats.heap_live);
  sample.set_next_gc_bytes(stats.next_gc);
  sample.set_total_alloc_bytes(stats.total_alloc);
  sample.set_mallocs(stats.mallocs);
  sample.set_frees(stats.frees);
  sample.set_heap_inuse_bytes(stats.heap_inuse);
  sample.set_heap_idle_bytes(stats.heap_idle);
  sample.set_heap_released_bytes(stats.heap_released);
  sample.set_malloc_bytes(stats.malloc_bytes);
  sample.set_stack_bytes(stats.stack_bytes);
  sample.set_resident_bytes(base::resident_bytes());
  sample.set_limit_used_bytes(stats.limit_used);
  sample.set_memory_limit_bytes(stats.memory_limit);
  sample.set_gc_percent(stats.gc_percent);
  sample.set_num_gc(stats.num_gc);
  sample.set_num_forced_gc(stats.num_forced_gc);
  sample.set_num_minor_gc(stats.num_minor_gc);
  sample.set_destructors_run(stats.destructors_run);
  sample.set_destructors_pending(stats.destructors_pending);
  sample.set_pause_total_ns(stats.pause_total);
  sample.set_gc_cpu_total_ns(stats.gc_cpu_total);
  sample.set_gc_idle_cpu_total_ns(stats.gc_idle_cpu_total);
  sample.set_gc_assist_cpu_total_ns(stats.gc_assist_cpu_total);
  if (auto container = measure_container()) *sample.mutable_container() = *std::move(container);
  const sched::SchedulerStats scheduler = sched::scheduler_stats();
  sample.set_goroutines(scheduler.goroutines);
  sample.set_runnable_goroutines(scheduler.runnable);
  sample.set_blocked_threads(goroutines_.blocked_threads());
  sample.set_procs(scheduler.max_procs);
  sample.set_cpu_total_ns(base::process_cpu_time());
  if (process_.preloaded()) {
    // The program's pages are those of libtern_malloc.so. This library's own heap is empty.
    const heap::PageStats pages = malloc_link()->page_stats();
    sample.set_malloc_bytes(pages.malloc);
    sample.set_heap_idle_bytes(pages.free_resident);
    sample.set_heap_released_bytes(pages.released);
    sample.set_next_gc_bytes(0);
    sample.set_memory_limit_bytes(INT64_MAX);
  }
  bookkeeper_.fill(sample, kept_bytes(), fresh_ledger);
  return sample;
}

int64_t Sampler::kept_bytes() const {
  const size_t for_sites = sites_.kept_bytes();
  const std::lock_guard lock(mutex_);
  return static_cast<int64_t>(for_sites +
                              samples_.size() * (sizeof(v1::Sample) + sizeof(v1::Ledger) + sizeof(v1::Container)));
}

Sampler::Sampler(bool preloaded, uintptr_t own_frame) : process_(describe_process(preloaded)), sites_(own_frame) {}

void Sampler::take_sample() {
  static std::atomic<uint64_t> taken = 0;
  sites_.tick();
  goroutines_.tick();
  v1::Sample sample = measure();
  sample.set_number(++taken);
  {
    const std::lock_guard lock(mutex_);
    if (samples_.size() == kHistory) samples_.pop_front();
    samples_.push_back(sample);
  }
  // Not with the first sample, whose failure would keep the agent from starting.
  if (samples_.size() > 1) first_cycle_.start_if_due(sample);
}

v1::Survival Sampler::survival() const {
  v1::Survival survival = sites_.report();
  goroutines_.report(survival);
  return survival;
}

uint64_t Sampler::last_before(int64_t uptime) const {
  const std::lock_guard lock(mutex_);
  const auto later = std::ranges::lower_bound(samples_, uptime, {}, &v1::Sample::uptime_ns);
  return later == samples_.begin() ? 0 : std::prev(later)->number();
}

void Sampler::read(uint64_t after, size_t limit, google::protobuf::RepeatedPtrField<v1::Sample>& out) const {
  const std::lock_guard lock(mutex_);
  auto next = std::ranges::upper_bound(samples_, after, {}, &v1::Sample::number);
  for (; next != samples_.end() && limit > 0; ++next, --limit) *out.Add() = *next;
}

}  // namespace tern::agent
