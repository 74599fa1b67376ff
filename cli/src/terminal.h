#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace tern::cli {

// Whether it is one that can move its cursor.
bool is_terminal(int fd);

// Takes over the terminal, and puts it back as it was.
class Screen {
 public:
  struct Size {
    size_t columns = 80;
    size_t rows = 24;
  };

  // Null unless stdout is a terminal of a known type.
  static std::unique_ptr<Screen> open();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static Size size();
  // What does not fit is cut off.
  static void draw(const std::string& text);
  // Reads a key, if one has been pressed.
  static bool user_is_leaving();

 private:
  Screen() = default;
};

}  // namespace tern::cli
