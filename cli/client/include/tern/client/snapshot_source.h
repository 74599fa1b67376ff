// Snapshots of a running service. Its agent's chunks get member names added here. Both throw support::Error.
#pragma once

#include <stop_token>
#include <string>

#include "tern/analysis/heap_graph.h"
#include "tern/client/client.h"

namespace tern::client {

// `binary` has the program's debug information. By default it is the program itself, if that is on this machine.
v1::SavedSnapshot save_snapshot(const Client& client, const std::string& path, const std::string& binary = {});

// It takes seconds on a large heap.
v1::HeapAnalysis analyse_target(const Client& client, const std::stop_token& stop = {},
                                const analysis::Stages& stages = {});

}  // namespace tern::client
