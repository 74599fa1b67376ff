// What a verb of the command is. Each has a file in verbs/, and a line in main.cc.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tern::cli {

// Plain data, so that only main.cc pays for compiling the parser.
struct Option {
  std::string name;        // "--flag", or "NAME" for an argument.
  std::string value_name;  // For the help.
  std::string help;
  // A number or a duration must be above zero.
  std::variant<bool*, uint64_t*, std::chrono::nanoseconds*, std::string*, std::vector<std::string>*> value;
  bool optional = false;  // For an argument.
};

struct Verb {
  std::string name;
  std::string summary;
  std::string details;  // Ends with examples.
  std::vector<Option> options;
  std::function<void()> run;  // Fails by throwing. Owns what `options` point to.
  // If set, it gets the words after the verb's flags, or after "--", exactly as they are.
  std::vector<std::string>* command = nullptr;
};

// Thrown by a verb that has said all that there is to say.
struct Exit {
  int status;
};

Verb doctor_verb();
Verb gc_verb();
Verb gctrace_verb();
Verb postmortem_verb();
Verb profile_verb();
Verb ps_verb();
Verb rss_verb();
Verb run_verb();
Verb serve_verb();
Verb set_verb();
Verb stats_verb();
Verb top_verb();
Verb whatif_verb();

// What `tern postmortem RECORDING` prints.
void print_postmortem(const std::string& recording, bool json);

// In verbs/heap.cc: snapshot, heap, diff, why and goroutines.
std::vector<Verb> heap_verbs();

inline constexpr const char* kTargetHelp = "A pid, a name, unix:PATH or HOST:PORT";

// Writes to stdout at once. Throws if that fails.
void output(std::string_view text);

}  // namespace tern::cli
