// Linking this file gives a program an agent.
#include <tern/agent.h>

namespace {

const auto agent = tern::start_agent();

}  // namespace
