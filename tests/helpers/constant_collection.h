#pragma once

#include <atomic>
#include <thread>

#include "tern/gc/control.h"
#include "tern/gc/testing.h"

namespace tern::test {

// Collects without pause while it lives, full and minor cycles in turn.
class ConstantCollection {
 public:
  ~ConstantCollection() {
    stop_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> stop_{false};
  std::thread thread_{[this] {
    while (!stop_) {
      collect();
      gc::testing::collect_minor();
    }
  }};
};

}  // namespace tern::test
