// Errors as values. errno will not do: a goroutine may change threads between a call and the test.
#pragma once

#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

#include "tern/base/internal/toolchain.h"

namespace tern {

namespace sched {
// No public header has a `throw` of its own, so that code built with -fno-exceptions can include them.
[[noreturn]] void throw_error(std::error_code error);
}  // namespace sched

// Tern's own errors. The kernel's come in std::system_category().
enum class Error {
  canceled = 1,       // Also equal to std::errc::operation_canceled.
  deadline_exceeded,  // Also equal to std::errc::timed_out.
  closed,
  missing_port,
  bad_port,
  bad_address,
  no_such_host,
  lookup_failed,
  exceeds_capacity,  // Of a Semaphore.
};

std::error_code make_error_code(Error error);

}  // namespace tern

template <>
struct std::is_error_code_enum<tern::Error> : std::true_type {};

namespace tern {

// A value or an error, used like std::expected<T, std::error_code>. Taking the value of an error, in any way, throws
// std::system_error.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(std::error_code error) : error_(error) {}
  Result(Error error) : error_(error) {}

  bool has_value() const { return value_.has_value(); }
  explicit operator bool() const { return has_value(); }
  // Zero if there is a value.
  std::error_code error() const { return error_; }

  T& value() & { return checked(*this); }
  const T& value() const& { return checked(*this); }
  T&& value() && { return std::move(value()); }
  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T&& operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }
  T value_or(T fallback) const& { return value_.value_or(std::move(fallback)); }
  T value_or(T fallback) && { return std::move(value_).value_or(std::move(fallback)); }

 private:
  template <typename Self>
  static auto& checked(Self& self) {
    if (!self.value_) sched::throw_error(self.error_);
    return *self.value_;
  }

  std::optional<T> value_;
  std::error_code error_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(std::error_code error) : error_(error) {}
  Result(Error error) : error_(error) {}

  bool has_value() const { return !error_; }
  explicit operator bool() const { return has_value(); }
  std::error_code error() const { return error_; }
  void value() const {
    if (error_) sched::throw_error(error_);
  }

 private:
  std::error_code error_;
};

namespace sched {

template <typename T>
inline constexpr bool kIsResult = false;
template <typename T>
inline constexpr bool kIsResult<Result<T>> = true;

}  // namespace sched
}  // namespace tern
