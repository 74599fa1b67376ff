// What plugin.cc offers to plugin_host.cc.
#pragma once

#include "job.h"

struct [[gnu::visibility("default")]] RequestId {
  int value;
};

struct Plugin {
  // Each ring's only Ptr is then in the plugin: in a global, a thread_local, or an unmanaged container.
  void (*keep)(tern::Ptr<Node> global, tern::Ptr<Node> per_thread, tern::Ptr<Node> in_map);
  std::vector<tern::Ptr<Node>> (*kept)();
  // Starts a goroutine that answers each ring with a new one, of twice the value.
  void (*serve)(tern::Chan<tern::Ptr<Node>> requests, tern::Chan<tern::Ptr<Node>> replies);
  // Objects of a type that only the plugin knows, whose destructors send on `destroyed`.
  tern::Ptr<void> (*make_private)(tern::Chan<int> destroyed);
  int (*request_id)(const tern::Context& context);
  // Uses a part of the runtime that the host does not.
  bool (*can_listen)();
  bool (*naps)();
  void (*point_at_a_local)();
};

extern "C" [[gnu::visibility("default")]] const Plugin plugin;
