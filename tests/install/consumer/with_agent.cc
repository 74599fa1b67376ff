#include <tern/agent.h>

int main() { return tern::start_agent() ? 0 : 1; }
