// What Ptr needs of the collector beside the barrier: its checks, and ways past them. Not for users.
#pragma once

namespace tern::gc {

#ifdef TERN_CHECKED
inline constexpr bool kChecked = true;
#else
inline constexpr bool kChecked = false;
#endif

// Each ends the process with a report, or returns if all is well. Only a checked build calls the second.
void check_managed(const void* address);
void check_usable(const void* address);

// Selects Ptr's constructor for an address that is known to be managed, or null.
struct Adopt {};
// Likewise, for an object that was just allocated.
struct AdoptNew {};

}  // namespace tern::gc
