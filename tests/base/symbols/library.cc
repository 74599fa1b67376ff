// A library to load, unload and look up. Tests build it in several ways.
extern "C" {

long library_variable[4];

[[gnu::always_inline]] inline void inlined_in_library(void (*call)(int)) { call(__LINE__); }

int library_function(void (*call)(int)) {
  inlined_in_library(call);
  return __LINE__ - 1;
}
}
