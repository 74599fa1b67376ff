#include "terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <string>

#include "tern/agent/text.h"
#include "verb.h"

namespace tern::dashboards {

bool is_terminal(int fd) { return isatty(fd) != 0 && agent::environment("TERM") != "dumb"; }

Screen::Screen() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP}) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  signals_ = agent::Fd(signalfd(-1, &set, SFD_CLOEXEC));
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) original_ = modes;
  enter();
}

Screen::~Screen() { leave(); }

// The alternate screen, with no cursor and no wrapping.
void Screen::enter() const {
  if (original_) {
    termios modes = *original_;
    modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  output("\x1b[?1049h\x1b[?25l\x1b[?7l");
}

void Screen::leave() const {
  std::fputs("\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
  std::fflush(stdout);
  if (original_) tcsetattr(STDIN_FILENO, TCSANOW, &*original_);
}

Screen::Size Screen::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0) return {};
  return {window.ws_col, window.ws_row};
}

void Screen::draw(std::string_view text) {
  std::string codes = "\x1b[H";
  for (size_t row = 0, rows = size().rows; row < rows && !text.empty(); ++row) {
    const std::string_view line = text.substr(0, text.find('\n'));
    codes.append(row == 0 ? "\x1b[K" : "\n\x1b[K").append(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  output(codes + "\x1b[J");
}

bool Screen::wait(std::chrono::milliseconds at_most) {
  std::array<pollfd, 2> sources{{{signals_.get(), POLLIN, 0}, {original_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  if (poll(sources.data(), sources.size(), static_cast<int>(at_most.count())) <= 0) return true;
  if (char key = 0; sources[1].revents != 0) return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) < 0 || signal.ssi_signo != SIGTSTP) return false;
  leave();
  raise(SIGSTOP);
  enter();
  return true;
}

}  // namespace tern::dashboards
