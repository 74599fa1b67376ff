// The Redis commands that the cache knows.
#pragma once

#include "cache/protocol.h"
#include "cache/store.h"

namespace cache {

// Runs one command and gives the client its reply. Returns false after QUIT.
bool execute(Store& store, Client& client, Words words);

}  // namespace cache
