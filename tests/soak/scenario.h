// Runs a scenario of exhaustion in a new process, where the runtime has not started.
#pragma once

#include <atomic>
#include <functional>

#include "soak/exhaust.h"

namespace tern::soak {

// How many more threads may run. The kernel's limit counts all of a user's processes and does not bind root, so these
// tests put their own pthread_create in front of the C library's. The soak uses the real limits.
extern std::atomic<int> threads_left;
inline constexpr int kPlenty = 1 << 30;

using Scenario = std::function<void()>;

// Its expectations must hold, and it must not hang. `printed` is a regular expression for stderr.
void expect_to_survive(const Scenario& scenario, const char* printed = "");
// It must end as a fatal error does, with a message that matches.
void expect_to_end(const Scenario& scenario, const char* message, int signal = 0);

}  // namespace tern::soak
