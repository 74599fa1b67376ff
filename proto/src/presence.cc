// Exported by the command and by every program that links the agent, so that libtern_malloc.so does not load an agent
// into them. Protobuf would abort on seeing the schema twice.
extern "C" [[gnu::visibility("default")]] const bool tern_agent_is_linked = true;
