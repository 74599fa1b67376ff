#pragma once

#include <chrono>
#include <string>
#include <thread>

namespace tern::cli {

// While it lives, a line on stderr shows how long the work has taken, if stderr is a terminal. With an `expected`
// length it has a bar.
class Progress {
 public:
  explicit Progress(const std::string& what, std::chrono::nanoseconds expected = {});

 private:
  std::jthread painter_;
};

}  // namespace tern::cli
