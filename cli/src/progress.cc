#include "progress.h"

#include <unistd.h>

#include <cstdio>

#include "terminal.h"
#include "tern/client/watcher.h"

namespace tern::cli {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr int kBarWidth = 24;

void paint(const std::stop_token& stop, const std::string& what, Seconds expected) {
  const auto began = std::chrono::steady_clock::now();
  for (client::rest(200ms, stop); !stop.stop_requested(); client::rest(200ms, stop)) {
    const Seconds spent = std::chrono::steady_clock::now() - began;
    if (spent >= expected) {
      std::fprintf(stderr, "\r%s... %.1f s\x1b[K", what.c_str(), spent.count());
      continue;
    }
    const std::string bar(static_cast<size_t>(kBarWidth * (spent / expected)), '#');
    std::fprintf(stderr, "\r%s [%-*s] %.0f of %g s\x1b[K", what.c_str(), kBarWidth, bar.c_str(), spent.count(),
                 expected.count());
  }
  std::fputs("\r\x1b[K", stderr);
}

}  // namespace

Progress::Progress(const std::string& what, std::chrono::nanoseconds expected) {
  if (is_terminal(STDERR_FILENO)) painter_ = std::jthread(paint, what, Seconds(expected));
}

}  // namespace tern::cli
