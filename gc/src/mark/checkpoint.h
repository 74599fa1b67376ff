// The collector's side of tern/gc/testing.h.
#pragma once

#include <atomic>

#include "tern/gc/testing.h"

namespace tern::gc {

inline constinit std::atomic<void (*)(testing::Checkpoint)> checkpoint_hook{nullptr};
inline constinit std::atomic<bool> shading_is_disabled{false};

inline constinit std::atomic<bool> always_unwinds{false};
inline constinit std::atomic<bool> always_relaxes{false};

inline void pass(testing::Checkpoint checkpoint) {
  if (const auto hook = checkpoint_hook.load()) hook(checkpoint);
}

}  // namespace tern::gc
