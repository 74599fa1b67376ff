// Starts any program on Tern's malloc, with an agent.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "tern/proto/recording.h"
#include "tern/support/error.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

namespace fs = std::filesystem;
using support::Error;

// As a shell has them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

struct Arguments {
  std::vector<std::string> command;
  bool report = false;
  bool json = false;
};

fs::path find_libraries() {
  const fs::path directory = fs::read_symlink("/proc/self/exe").parent_path();
  std::error_code ignored;
  // Installed, or in the build tree.
  for (const char* const relative : {TERN_LIBRARIES, "../lib"}) {
    const fs::path libraries = (directory / relative).lexically_normal();
    if (!fs::exists(libraries / "libtern_malloc.so", ignored) ||
        !fs::exists(libraries / "libtern_agent_preload.so", ignored))
      continue;
    return libraries;
  }
  throw Error("libtern_malloc.so and libtern_agent_preload.so are not in " +
              (directory / TERN_LIBRARIES).lexically_normal().string() + "; build and install Tern with TERN_AGENT=ON");
}

void prepend(const char* variable, const std::string& entry) {
  const std::string others = support::environment(variable);
  setenv(variable, (entry + (others.empty() ? "" : ':' + others)).c_str(), 1);
}

void set_up_environment() {
  const std::string libraries = find_libraries();
  if (libraries.find_first_of(":;") != std::string::npos)
    throw Error("the loader cannot name " + libraries + ", which has a colon or a semicolon; move Tern");
  // A space separates the entries of LD_PRELOAD, but not those of the search path.
  const bool has_space = libraries.find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", libraries);
  prepend("LD_PRELOAD", (has_space ? "" : libraries + '/') + "libtern_malloc.so");
  // An address is kept.
  const std::string agent = support::environment("TERN_AGENT");
  if (agent.empty() || support::parse_switch(agent).has_value()) setenv("TERN_AGENT", "on", 1);
  // Python would keep its small objects in mappings of its own, where they have no site.
  setenv("PYTHONMALLOC", "malloc", 0);
}

[[noreturn]] void become(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int cause = errno;
  support::notify(Error::from_errno(cause, "cannot run " + command[0], "check its name and PATH").what());
  _exit(cause == ENOENT ? kNotFound : kCannotRun);
}

// Holds this run's recordings apart from those of others.
class Recordings {
 public:
  Recordings() {
    const std::string setting = support::environment("TERN_RECORD");
    is_kept_ = !setting.empty() && !support::parse_switch(setting).has_value();
    std::error_code ignored;
    if (is_kept_ && fs::create_directory(setting, ignored)) fs::permissions(setting, fs::perms::owner_all, ignored);
    path_ = fs::absolute(is_kept_ ? fs::path(setting) : fs::temp_directory_path()) / "tern-run-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr)
      throw Error::from_errno(errno, "cannot make " + path_, "set TERN_RECORD to another directory");
    setenv("TERN_RECORD", path_.c_str(), 1);
  }
  ~Recordings() {
    std::error_code ignored;
    if (!is_kept_) fs::remove_all(path_, ignored);
  }
  Recordings(const Recordings&) = delete;
  Recordings& operator=(const Recordings&) = delete;

  // The command may be a script, whose own recording says nothing. Its work is in the process that was watched over the
  // most memory and time. Empty if there is none.
  std::string chief() const {
    std::pair<double, std::string> best{-1, ""};
    for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
      if (!proto::recording_state(entry.path())) continue;
      try {
        double weight = 0;
        for (const v1::History history = proto::read_recording_file(entry.path());
             const v1::Sample& sample : history.samples())
          weight += static_cast<double>(sample.malloc_bytes() + sample.heap_inuse_bytes());
        best = std::max(best, {weight, entry.path()});
      } catch (const Error& error) {
        support::notify(error.what());
      }
    }
    return best.second;
  }

 private:
  std::string path_;
  bool is_kept_;
};

// Returns the command's status, as waitpid gives it.
int supervise(const std::vector<std::string>& command) {
  sigset_t passed;
  sigset_t before;
  sigfillset(&passed);
  // These stop and resume both processes, as a shell expects.
  for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&passed, number);
  sigprocmask(SIG_BLOCK, &passed, &before);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no status to wait for.
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw Error::from_errno(errno, "cannot start " + command[0]);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // That one cannot be passed on.
    if (getppid() != parent) _exit(kCannotRun);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    become(command);
  }
  for (;;) {
    siginfo_t sent{};
    const int number = sigwaitinfo(&passed, &sent);
    if (int status = 0; number == SIGCHLD && waitpid(child, &status, WNOHANG) == child) return status;
    // A terminal signals its whole foreground group, but tells only the session's leader that it has hung up.
    const bool has_it = sent.si_code == SI_KERNEL && !(number == SIGHUP && getsid(0) == parent);
    if (number > 0 && number != SIGCHLD && !has_it && sent.si_pid != child) kill(child, number);
  }
}

void report(const std::string& recording, const Arguments& arguments) {
  if (recording.empty()) {
    return support::notify(
        arguments.command[0] +
        " left no recording, so there is no report; LD_PRELOAD does nothing to a static or setuid program");
  }
  dup2(STDERR_FILENO, STDOUT_FILENO);  // The command's output may be on its way to another program.
  print_postmortem(recording, arguments.json);
}

[[noreturn]] void end_as(int status) {
  if (WIFSIGNALED(status)) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(WTERMSIG(status), SIG_DFL);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    raise(WTERMSIG(status));
  }
  // The first process of a container survives its own signals.
  throw Exit{WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)};
}

void run(const Arguments& arguments) {
  set_up_environment();
  if (!arguments.report && !arguments.json) become(arguments.command);
  int status = 0;
  {
    const Recordings recordings;
    status = supervise(arguments.command);
    try {
      const std::string recording = recordings.chief();
      const bool never_ran = WIFEXITED(status) && WEXITSTATUS(status) >= kCannotRun;
      if (!recording.empty() || !never_ran) report(recording, arguments);
    } catch (const std::exception& failure) {
      support::notify(Error::from(failure).what());
    }
  }
  end_as(status);
}

}  // namespace

Verb run_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "run",
      .summary = "Run any program on Tern's malloc, with an agent for the other verbs",
      .details =
          R"(It sets LD_PRELOAD, TERN_AGENT and, unless that is set, PYTHONMALLOC=malloc. The program's children inherit
them. Signals reach the program, and its exit status is this command's.

Examples:
  tern run -- redis-server --port 7000
  tern run --report -- python3 job.py)",
      .options = {{"--report", "", "When it ends, print on stderr how it ended, and what grew", &arguments->report},
                  {"--json", "", "The same, as JSON", &arguments->json},
                  {"COMMAND", "", "The program and its arguments, after --", &arguments->command}},
      .run = [arguments] { run(*arguments); },
      .command = &arguments->command,
  };
}

}  // namespace tern::cli
