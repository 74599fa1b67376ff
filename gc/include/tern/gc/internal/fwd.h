// Declares the collector's types. Users include tern/fwd.h.
//
// Standard containers of Ptr are specialised, so a file that knew of Ptr but not of them would give them another
// layout. Two things keep anyone else from declaring Ptr. The constraint makes such a declaration an error beside this
// one, in either order. The ABI tag is in the symbol of every function and variable whose type names a Ptr, so a file
// that has only such a declaration does not link with the others. The types that hold a Ptr have the tag too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <set>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tern/base/internal/toolchain.h"

// For a class that holds a Ptr. GCC then refuses it as a member of a packed struct; it does not look any deeper, and
// Clang has no such attribute. The barrier stops the rest at run time.
#if __has_cpp_attribute(gnu::warn_if_not_aligned)
#define TERN_NEVER_PACKED [[gnu::warn_if_not_aligned(alignof(void*))]]
// It stays on for the including file, which is where the struct is. Only that attribute gives this warning.
#pragma GCC diagnostic error "-Wif-not-aligned"
#else
#define TERN_NEVER_PACKED
#endif

// For the first declaration of a class that gc::HoldsPtr lists.
#define TERN_HOLDS_PTR TERN_NEVER_PACKED [[gnu::abi_tag("tern")]]

namespace tern {
namespace gc {

template <typename T>
concept DeclaredOnlyByTernFwdH = true;

}  // namespace gc

// The compiler quotes this line, or its twin in ptr.h, when it meets a declaration that was written by hand.
template <gc::DeclaredOnlyByTernFwdH T>  // Do not declare Ptr yourself: #include <tern/fwd.h>
class TERN_HOLDS_PTR Ptr;

template <typename T>
class TERN_HOLDS_PTR AtomicPtr;
template <typename T>
class TERN_HOLDS_PTR Weak;

template <typename T>
class TERN_HOLDS_PTR Vector;
template <typename T>
class TERN_HOLDS_PTR Slice;
class TERN_HOLDS_PTR String;
template <typename Signature>
class TERN_HOLDS_PTR Function;
template <typename T>
class TERN_HOLDS_PTR Pool;
template <typename T>
class TERN_HOLDS_PTR Allocator;

template <typename K>
struct Hash;
template <typename K>
struct Equal;
template <typename K, typename V, typename Hasher = Hash<K>, typename KeyEqual = Equal<K>>
class TERN_HOLDS_PTR Map;

struct MemStats;
struct CycleRecord;
enum class Trigger : uint8_t;

namespace gc {

// Tern's types that are or hold a Ptr. tern/fwd.h adds the scheduler's.
template <typename T>
struct HoldsPtr : std::false_type {};
template <typename T>
struct HoldsPtr<Ptr<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<AtomicPtr<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<Weak<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<Vector<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<Slice<T>> : std::true_type {};
template <>
struct HoldsPtr<String> : std::true_type {};
template <typename Signature>
struct HoldsPtr<Function<Signature>> : std::true_type {};
template <typename T>
struct HoldsPtr<Pool<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<Allocator<T>> : std::true_type {};
template <typename K, typename V, typename Hasher, typename KeyEqual>
struct HoldsPtr<Map<K, V, Hasher, KeyEqual>> : std::true_type {};

template <typename T>
using Innermost = std::remove_cv_t<std::remove_all_extents_t<T>>;

// Whether T is one of those, or has one among its template arguments at any depth. It goes by spelling alone, so every
// file gets the same answer, whatever is complete there.
template <typename T>
struct NamesPtr : HoldsPtr<T> {};
template <template <typename...> typename Template, typename... Args>
struct NamesPtr<Template<Args...>> : std::disjunction<HoldsPtr<Template<Args...>>, NamesPtr<Innermost<Args>>...> {};
template <template <typename, size_t, typename...> typename Template, typename T, size_t kCount, typename... Rest>
struct NamesPtr<Template<T, kCount, Rest...>> : NamesPtr<Innermost<T>> {};

// Whether a standard container of T that is given the allocator A keeps its elements in the managed heap.
template <typename A, typename T>
concept Manages =
    std::is_same_v<A, Allocator<T>> || (std::is_same_v<A, std::allocator<T>> && NamesPtr<Innermost<T>>::value);
template <typename A, typename K, typename V>
concept ManagesPairs = Manages<A, std::pair<const K, V>>;
// std::vector<bool> has its own specialisation.
template <typename A, typename T>
concept ManagesArray = Manages<A, T> && !std::is_same_v<T, bool>;

// Where libstdc++ has its containers. Debug mode wraps them in checked ones, and so wraps the specialisations too.
#ifdef _GLIBCXX_DEBUG
namespace unchecked = std::_GLIBCXX_STD_C;
#else
namespace unchecked = std;
#endif

}  // namespace gc
}  // namespace tern

// Each specialisation that ptr.h defines is declared here. Without ptr.h it is then incomplete, and not the standard's.
template <typename T, tern::gc::ManagesArray<T> A>
class tern::gc::unchecked::vector<T, A>;
template <typename T, tern::gc::Manages<T> A>
class tern::gc::unchecked::deque<T, A>;
template <typename T, tern::gc::Manages<T> A>
class tern::gc::unchecked::list<T, A>;
template <typename T, tern::gc::Manages<T> A>
class tern::gc::unchecked::forward_list<T, A>;
template <typename K, typename Less, tern::gc::Manages<K> A>
class tern::gc::unchecked::set<K, Less, A>;
template <typename K, typename Less, tern::gc::Manages<K> A>
class tern::gc::unchecked::multiset<K, Less, A>;
template <typename K, typename V, typename Less, tern::gc::ManagesPairs<K, V> A>
class tern::gc::unchecked::map<K, V, Less, A>;
template <typename K, typename V, typename Less, tern::gc::ManagesPairs<K, V> A>
class tern::gc::unchecked::multimap<K, V, Less, A>;
template <typename K, typename Hasher, typename Equal, tern::gc::Manages<K> A>
class tern::gc::unchecked::unordered_set<K, Hasher, Equal, A>;
template <typename K, typename Hasher, typename Equal, tern::gc::Manages<K> A>
class tern::gc::unchecked::unordered_multiset<K, Hasher, Equal, A>;
template <typename K, typename V, typename Hasher, typename Equal, tern::gc::ManagesPairs<K, V> A>
class tern::gc::unchecked::unordered_map<K, V, Hasher, Equal, A>;
template <typename K, typename V, typename Hasher, typename Equal, tern::gc::ManagesPairs<K, V> A>
class tern::gc::unchecked::unordered_multimap<K, V, Hasher, Equal, A>;
