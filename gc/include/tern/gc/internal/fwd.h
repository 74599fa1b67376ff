// Declares the collector's types. Users include tern/fwd.h.
//
// Standard containers of Ptr are specialised, so a file that knew of Ptr but not of them would give them another
// layout. Two things keep anyone else from declaring Ptr. The constraint makes such a declaration an error beside this
// one, in either order. The ABI tag is in the symbol of every function and variable whose type names a Ptr, so a file
// that has only such a declaration does not link with the others.
#pragma once

#include <cstdint>
#include <vector>

// For a class that holds a Ptr. GCC then refuses it as a member of a packed struct; it does not look any deeper, and
// Clang has no such attribute. The barrier stops the rest at run time.
#if __has_cpp_attribute(gnu::warn_if_not_aligned)
#define TERN_NEVER_PACKED [[gnu::warn_if_not_aligned(alignof(void*))]]
// It stays on for the including file, which is where the struct is. Only that attribute gives this warning.
#pragma GCC diagnostic error "-Wif-not-aligned"
#else
#define TERN_NEVER_PACKED
#endif

namespace tern {
namespace gc {

template <typename T>
concept DeclaredOnlyByTernFwdH = true;

}  // namespace gc

// The compiler quotes this line, or its twin in ptr.h, when it meets a declaration that was written by hand.
template <gc::DeclaredOnlyByTernFwdH T>  // Do not declare Ptr yourself: #include <tern/fwd.h>
class TERN_NEVER_PACKED [[gnu::abi_tag("tern")]] Ptr;

template <typename T>
class TERN_NEVER_PACKED AtomicPtr;
template <typename T>
class TERN_NEVER_PACKED Weak;

template <typename T>
class TERN_NEVER_PACKED Vector;
template <typename T>
class TERN_NEVER_PACKED Slice;
class TERN_NEVER_PACKED String;
template <typename Signature>
class TERN_NEVER_PACKED Function;
template <typename T>
class TERN_NEVER_PACKED Pool;

template <typename K>
struct Hash;
template <typename K>
struct Equal;
template <typename K, typename V, typename Hasher = Hash<K>, typename KeyEqual = Equal<K>>
class TERN_NEVER_PACKED Map;

struct MemStats;
struct CycleRecord;
enum class Trigger : uint8_t;

}  // namespace tern

// Each specialisation that ptr.h defines is declared here. Without ptr.h it is then incomplete, and not the standard's.
template <typename T>
class std::vector<tern::Ptr<T>, std::allocator<tern::Ptr<T>>>;
