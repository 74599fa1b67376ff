#include "sampler.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "tern/agent/text.h"
#include "tern/base/os.h"
#include "tern/gc/stats.h"
#include "tern/sched/goroutine.h"

namespace tern::agent {
namespace {

v1::Process describe_process() {
  // Cycle numbers outlive an agent, so a second agent in this process must be the same run to its watchers.
  static const std::string instance = random_id();
  utsname system{};
  uname(&system);
  v1::Process process;
  process.set_instance(instance + '-' + std::to_string(getpid()));
  process.set_name(valid_utf8(program_invocation_short_name));
  process.set_host(valid_utf8(system.nodename));
  process.set_pid(getpid());
  process.set_start_unix_ns(base::unix_time() - (base::now() - base::start_time()));
  process.set_tern_version(TERN_VERSION);
  return process;
}

v1::Sample measure() {
  static std::atomic<uint64_t> taken = 0;
  const MemStats stats = mem_stats();
  v1::Sample sample;
  sample.set_number(++taken);
  sample.set_unix_ns(base::unix_time());
  sample.set_uptime_ns(base::now() - base::start_time());
  sample.set_heap_alloc_bytes(stats.heap_alloc);
  sample.set_heap_live_bytes(stats.heap_live);
  sample.set_next_gc_bytes(stats.next_gc);
  sample.set_total_alloc_bytes(stats.total_alloc);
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
  sample.set_goroutines(num_goroutines());
  sample.set_procs(max_procs());
  return sample;
}

}  // namespace

Sampler::Sampler() : process_(describe_process()) { take_sample(); }

void Sampler::take_sample() {
  v1::Sample sample = measure();
  const std::lock_guard lock(mutex_);
  if (samples_.size() == kHistory) samples_.pop_front();
  samples_.push_back(std::move(sample));
}

void Sampler::read(uint64_t after, size_t limit, google::protobuf::RepeatedPtrField<v1::Sample>& out) const {
  const std::lock_guard lock(mutex_);
  auto next = std::ranges::upper_bound(samples_, after, {}, &v1::Sample::number);
  for (; next != samples_.end() && limit > 0; ++next, --limit) *out.Add() = *next;
}

}  // namespace tern::agent
