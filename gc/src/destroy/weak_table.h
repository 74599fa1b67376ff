#pragma once

namespace tern::gc {

struct WeakHandle {
  void* target = nullptr;
};

// While finishing: empties the handles of unmarked objects, and keeps the other handles alive.
void clear_weak_handles(bool minor);

// For a suspect that was found dead. Its handle is empty already.
void forget_weak_handle(const void* address);

}  // namespace tern::gc
