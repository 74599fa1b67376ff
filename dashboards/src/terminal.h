#pragma once

#include <termios.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>

#include "tern/agent/socket.h"

namespace tern::dashboards {

// Whether it is one that can move its cursor.
bool is_terminal(int fd);

// Takes over the terminal, and puts it back as it was. Construct it before starting any thread, so that the signals
// which end or suspend a program reach wait() alone.
class Screen {
 public:
  struct Size {
    size_t columns = 80;
    size_t rows = 24;
  };

  Screen();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static Size size();
  // What does not fit is cut off.
  static void draw(std::string_view text);

  // Returns false if the user wants to leave.
  bool wait(std::chrono::milliseconds at_most);

 private:
  void enter() const;
  void leave() const;

  agent::Fd signals_;
  std::optional<termios> original_;  // If stdin is a terminal.
};

}  // namespace tern::dashboards
