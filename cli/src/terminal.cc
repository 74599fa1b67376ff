#include "terminal.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <sstream>

#include "tern/support/text.h"

namespace tern::cli {
namespace {

constexpr int control(char letter) { return letter - '@'; }

}  // namespace

bool is_terminal(int fd) { return isatty(fd) != 0 && support::environment("TERM") != "dumb"; }

std::unique_ptr<Screen> Screen::open() {
  if (!is_terminal(STDOUT_FILENO)) return nullptr;
  std::setlocale(LC_CTYPE, "C.UTF-8");  // All of the command's text is.
  if (newterm(nullptr, stdout, stdin) == nullptr) return nullptr;
  raw();
  noecho();
  nodelay(stdscr, true);
  curs_set(0);
  return std::unique_ptr<Screen>(new Screen);
}

Screen::~Screen() { endwin(); }

Screen::Size Screen::size() { return {static_cast<size_t>(COLS), static_cast<size_t>(LINES)}; }

void Screen::draw(const std::string& text) {
  erase();
  std::istringstream lines(text);
  std::string line;
  // A long line wraps, and the next one clears that.
  for (int row = 0; row < LINES && std::getline(lines, line); ++row) {
    mvaddstr(row, 0, line.c_str());
    if (move(row + 1, 0) == OK) clrtobot();
  }
  refresh();
}

bool Screen::user_is_leaving() {
  const int key = getch();
  if (key == control('Z')) kill(0, SIGTSTP);
  return key == 'q' || key == 'Q' || key == control('C');
}

}  // namespace tern::cli
