#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdlib>

#include "tern/base/fields.h"
#include "tern/support/error.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

CLI::Option* add(CLI::App& app, const Option& option, bool* value) {
  return app.add_flag(option.name, *value, option.help);
}

// CLI11 would read 010 as 8, and -1 as a huge number.
CLI::Option* add(CLI::App& app, const Option& option, uint64_t* value) {
  const auto store = [value, &option](const std::string& text) {
    *value = base::to_integer<uint64_t>(support::trim(text)).value_or(0);
    if (*value == 0) throw CLI::ValidationError(option.name, '"' + text + "\" is not a whole number above zero");
  };
  return app.add_option_function<std::string>(option.name, store, option.help);
}

CLI::Option* add(CLI::App& app, const Option& option, std::chrono::nanoseconds* value) {
  const auto store = [value, &option](const std::string& text) {
    const auto parsed = support::parse_duration(text);
    if (!parsed)
      throw CLI::ValidationError(option.name, '"' + text + "\" is not a length of time, such as 30, 90s or 10m");
    *value = std::chrono::nanoseconds(*parsed);
  };
  return app.add_option_function<std::string>(option.name, store, option.help);
}

CLI::Option* add(CLI::App& app, const Option& option, std::string* value) {
  return app.add_option(option.name, *value, option.help)->default_str(*value);
}

CLI::Option* add(CLI::App& app, const Option& option, std::vector<std::string>* values) {
  // A repeatable flag takes one value each time, or it would swallow the arguments after it.
  return app.add_option(option.name, *values, option.help)->allow_extra_args(!option.name.starts_with('-'));
}

int run(int argc, char** argv) {
  std::vector<Verb> verbs{ps_verb(),     top_verb(),        stats_verb(), gctrace_verb(), profile_verb(),
                          gc_verb(),     set_verb(),        serve_verb(), doctor_verb(),  rss_verb(),
                          whatif_verb(), postmortem_verb(), run_verb()};
  for (Verb& verb : heap_verbs()) verbs.push_back(std::move(verb));

  CLI::App app("Watches, profiles and tunes services that run on Tern.", "tern");
  app.set_version_flag("--version", "tern " TERN_VERSION);
  app.require_subcommand(0, 1);
  app.footer("`tern SUBCOMMAND --help` has details and examples.");
  for (const Verb& verb : verbs) {
    CLI::App& command = *app.add_subcommand(verb.name, verb.summary)->footer(verb.details);
    for (const Option& option : verb.options) {
      std::visit([&](auto* value) { return add(command, option, value); }, option.value)
          ->type_name(option.value_name)
          ->required(!option.name.starts_with('-') && !option.optional);
    }
  }

  std::vector<const char*> words(argv, argv + argc);
  if (words.size() > 1 && std::string_view(words[1]) == "help") {
    words.erase(words.begin() + 1);
    words.push_back("--help");
  }
  if (words.size() > 1 && words[1][0] != '-' && std::ranges::count(verbs, std::string(words[1]), &Verb::name) == 0) {
    std::string names;
    for (const Verb& verb : verbs) names += (names.empty() ? "" : ", ") + verb.name;
    support::notify('"' + std::string(words[1]) + "\" is not one of " + names + "; see `tern --help`");
    return kBadUsage;
  }

  // CLI11 would take a command's flags for its own, and split "[a,b]" in two. It sees only that there is one.
  const auto named = words.size() > 1 ? std::ranges::find(verbs, std::string(words[1]), &Verb::name) : verbs.end();
  std::vector<std::string> passed_on;
  if (named != verbs.end() && named->command != nullptr) {
    const auto end = std::find_if(words.begin() + 2, words.end(),
                                  [](std::string_view word) { return word == "--" || !word.starts_with('-'); });
    passed_on.assign(end != words.end() && std::string_view(*end) == "--" ? end + 1 : end, words.end());
    words.erase(end, words.end());
    if (!passed_on.empty()) words.push_back("COMMAND");
  } else {
    setenv("GRPC_VERBOSITY", "NONE",
           /*replace=*/0);  // gRPC would log every failed attempt; the verbs explain them once.
  }

  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const auto chosen = app.get_subcommands();
    support::notify(std::string(error.what()) + "; see `tern " + (chosen.empty() ? "" : chosen[0]->get_name() + ' ') +
                    "--help`");
    return kBadUsage;
  }
  for (const Verb& verb : verbs) {
    if (!app.got_subcommand(verb.name)) continue;
    if (verb.command != nullptr) *verb.command = passed_on;
    verb.run();
    return 0;
  }
  std::cerr << app.help();
  return kBadUsage;
}

}  // namespace
}  // namespace tern::cli

int main(int argc, char** argv) {
  try {
    return tern::cli::run(argc, argv);
  } catch (const tern::cli::Exit& exit) {
    return exit.status;
  } catch (const std::exception& error) {
    tern::support::notify(tern::support::Error::from(error).what());
    return tern::cli::kFailed;
  }
}
