// Runs the interpreter as a child process.
#pragma once

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>
#include <string>

#include "helpers/directory.h"

namespace tern::example_test {

struct Outcome {
  int status;  // As a shell gives it.
  std::string output, errors;
  long peak_kibibytes;
};

// `arguments` and `settings` are shell text. A `source` is in the working directory, as test.script.
inline Outcome run_interpreter(const std::string& arguments, const std::string& settings = "",
                               const std::string& source = "") {
  const test::TemporaryDirectory directory;
  std::ofstream(directory / "test.script") << source;
  const std::string command = "cd \"$1\" && exec env " + settings + " \"$0\" >output 2>errors " + arguments;
  const pid_t pid = fork();
  if (pid == 0) {
    execl("/bin/sh", "sh", "-c", command.c_str(), INTERPRETER_PROGRAM, directory.path().c_str(), nullptr);
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  if (pid < 0 || wait4(pid, &status, 0, &usage) != pid) throw std::runtime_error("cannot run " + command);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), test::contents(directory / "output"),
          test::contents(directory / "errors"), usage.ru_maxrss};
}

inline Outcome run_source(const std::string& source) { return run_interpreter("test.script", "", source); }

}  // namespace tern::example_test
