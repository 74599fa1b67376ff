#pragma once

// Defines a function of the C library for the whole process.
// Not weak: Clang links a sanitizer's weak definitions first, and those would win.
#define TERN_REPLACES_LIBC extern "C" [[gnu::visibility("default")]]
