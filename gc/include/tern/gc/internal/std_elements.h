// Whether a standard container can do without a destructor. Not for users.
//
// DiesUntouched would instantiate the element type with the container's class, which the standard's do not, and valid
// programs would then fail to compile. A Tree<U> may have a std::vector<Tree<U>>, and a pair or variant must not be
// completed while a nested class awaits its member initialisers. So those are judged by their arguments alone, and a
// container of a program's own template gets a destructor, which does nothing if the type turns out not to need it.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/text_elements.h"

namespace tern::gc {

// Whether T is an instance of a program's own template, or a member of one. Only its name tells the latter.
template <typename T>
constexpr bool is_from_own_template() {
  constexpr std::string_view kBefore = "T = ";
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find(kBefore) + kBefore.size());
  return name.find('<') != name.npos && !name.starts_with("std::") && !name.starts_with("tern::");
}

template <typename T>
struct IsKnownTrivial
    : std::conjunction<std::bool_constant<!is_from_own_template<T>()>, HasSize<T>, std::is_trivially_destructible<T>> {
};

template <typename T>
struct SurelyDiesUntouched : std::disjunction<std::is_scalar<T>, std::is_reference<T>, IsKnownTrivial<T>> {};
template <>
struct SurelyDiesUntouched<std::string> : std::bool_constant<kIsText<std::string>> {};

template <typename... T>
struct AllSurelyDieUntouched : std::conjunction<SurelyDiesUntouched<Innermost<T>>...> {};

// Such as a container, which is safe to instantiate once its arguments have passed.
template <template <typename...> typename Template, typename... Args>
struct SurelyDiesUntouched<Template<Args...>>
    : std::conjunction<AllSurelyDieUntouched<Args>..., IsKnownTrivial<Template<Args...>>> {};

// These consist of their arguments.
template <typename First, typename Second>
struct SurelyDiesUntouched<std::pair<First, Second>> : AllSurelyDieUntouched<First, Second> {};
template <typename... T>
struct SurelyDiesUntouched<std::tuple<T...>> : AllSurelyDieUntouched<T...> {};
template <typename... T>
struct SurelyDiesUntouched<std::variant<T...>> : AllSurelyDieUntouched<T...> {};
template <typename T>
struct SurelyDiesUntouched<std::optional<T>> : AllSurelyDieUntouched<T> {};
template <typename T, size_t kCount>
struct SurelyDiesUntouched<std::array<T, kCount>> : AllSurelyDieUntouched<T> {};

// These only refer to theirs.
template <typename T>
struct SurelyDiesUntouched<Ptr<T>> : std::true_type {};
template <typename T>
struct SurelyDiesUntouched<AtomicPtr<T>> : std::true_type {};
template <typename T>
struct SurelyDiesUntouched<Weak<T>> : std::true_type {};
template <typename T>
struct SurelyDiesUntouched<Slice<T>> : std::true_type {};
template <typename Signature>
struct SurelyDiesUntouched<Function<Signature>> : std::true_type {};

// It has a destructor, but the managed containers that name it do not contain one.
template <typename T>
struct AllSurelyDieUntouched<std::allocator<T>> : std::true_type {};

}  // namespace tern::gc
