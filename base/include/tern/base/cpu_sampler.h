// Samples the stack of each thread for every period of CPU time that it uses.
//
// Each thread has a timer of its own. One timer for the process would lose samples once several CPUs are busy, since
// its signals merge.
#pragma once

#include <ctime>
#include <map>
#include <string_view>

#include "tern/base/internal/os.h"
#include "tern/base/stack_table.h"

namespace tern::base {

// There may be only one at a time.
class CpuSampler {
 public:
  // The lowest bit of a record's tag. Its label is the name of the one or the other, and its first counter counts
  // periods.
  enum Runner : uint8_t { kThread, kGoroutine };
  // Called in the signal handler. False on a plain thread.
  using GoroutineName = bool (*)(std::string_view& name);
  // Likewise. It gives the other bits of the tag, and may add to the table.
  using Tagger = uint64_t (*)(StackTable& samples);

  // False if the program uses SIGPROF itself.
  static bool is_possible();

  CpuSampler(StackTable& samples, Nanos period, GoroutineName goroutine_name, Tagger tagger = nullptr);
  ~CpuSampler();
  CpuSampler(const CpuSampler&) = delete;
  CpuSampler& operator=(const CpuSampler&) = delete;

  // Starts sampling the threads that are new since the last call.
  void follow_threads();

 private:
  Nanos period_;
  std::map<int, timer_t> timers_;
};

}  // namespace tern::base
