// Refuses a toolchain that Tern cannot work with, before anything else goes wrong with it.
#pragma once

#include <version>

// Tern specialises libstdc++'s containers for Ptr, by their layout.
#ifdef _LIBCPP_VERSION
#ifdef __clang__
// A compiler goes on after an #error, to hundreds more. This ends the compilation, unless warnings are off.
#pragma clang diagnostic fatal "-W#warnings"
#warning "Tern needs GCC's C++ library, libstdc++: compile without -stdlib=libc++"
#endif
#error "Tern needs GCC's C++ library, libstdc++: compile without -stdlib=libc++"
#endif

#if !defined(__x86_64__) || !defined(__linux__)
#error "Tern runs on Linux x86-64"
#elif !defined(__GLIBC__) || __GLIBC__ * 100 + __GLIBC_MINOR__ < 228
#error "Tern needs glibc 2.28 or later"
#endif
