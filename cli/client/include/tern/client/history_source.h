// Where a history comes from: a running service, or what its flight recorder left.
#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "tern/client/client.h"
#include "tern/v1/analysis.pb.h"

namespace tern::client {

inline constexpr const char* kSourceHelp =
    "A pid, a name, unix:PATH, HOST:PORT, a recording, or a directory of recordings";

// Whether the user means a file or a directory rather than a service. A number is always a pid.
// Throws support::Error for a word that is neither.
bool names_a_file(const std::string& source);

// The rest throw support::Error. If `max_age` is above zero, they leave out what is that much older than the end.

// Of a directory it reads the latest run that died, or else the latest, and says which on stderr.
v1::History read_recording(const std::string& path, std::chrono::nanoseconds max_age = {});
// What the agent keeps, and a sample of now.
v1::History fetch_history(const Client& client, std::chrono::nanoseconds max_age = {},
                          const std::stop_token& stop = {});
v1::History load_history(const std::string& source, std::chrono::nanoseconds max_age = {});

}  // namespace tern::client
