// What Ptr needs of the collector beside the barrier: its checks, and ways past them. Not for users.
#pragma once

namespace tern::gc {

#ifdef TERN_CHECKED
inline constexpr bool kChecked = true;
#else
inline constexpr bool kChecked = false;
#endif

// As std::source_location, without the function's name, which would be most of what each use adds to a program.
struct SourceLine {
  // As a default argument, it gives the caller's.
  static constexpr SourceLine here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) noexcept {
    return {file, line};
  }

  const char* file = nullptr;
  int line = 0;
};

// Each ends the process with a report, or returns if all is well. Only a checked build calls the second.
void check_managed(const void* address, SourceLine caller);
void check_usable(const void* address);

// Selects Ptr's constructor for an address that is known to be managed, or null.
struct Adopt {};
// Likewise, for an object that was just allocated.
struct AdoptNew {};

}  // namespace tern::gc
