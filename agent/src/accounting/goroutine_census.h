// Which lines start the goroutines that pile up, and where goroutines block threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "tern/base/nanos.h"
#include "tern/v1/analysis.pb.h"

namespace tern::agent {

// A count briefly holds each goroutine still, so one is taken only while either number is unusual.
// Any thread may call any method.
class GoroutineCensus {
 public:
  // Call it about once a second, from one plain thread.
  void tick();

  size_t blocked_threads() const;
  void report(v1::Survival& survival) const;

 private:
  using Stack = std::vector<uintptr_t>;
  struct Spawner {
    size_t goroutines = 0;
    // Recent counts weigh most, so a pool that filled long ago has none.
    double gained = 0;
  };

  mutable std::mutex mutex_;
  std::map<uintptr_t, Spawner> spawners_;
  std::map<Stack, size_t> blockers_;
  size_t blocked_ = 0;

  // These are tick's own.
  size_t counted_ = 0;
  base::Nanos next_count_ = 0;
};

}  // namespace tern::agent
