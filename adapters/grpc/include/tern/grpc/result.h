// gRPC's statuses, as values and as exceptions.
#pragma once

#include <grpcpp/support/status.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace tern::rpc {

// If it escapes a handler, the client gets its status.
class StatusError : public std::runtime_error {
 public:
  explicit StatusError(grpc::Status status)
      : std::runtime_error("gRPC status " + std::to_string(status.error_code()) + ": " + status.error_message()),
        status_(std::move(status)) {}
  StatusError(grpc::StatusCode code, const std::string& message) : StatusError(grpc::Status(code, message)) {}

  const grpc::Status& status() const { return status_; }

 private:
  grpc::Status status_;
};

namespace internal {
// Out of line, for code that is built with -fno-exceptions.
[[noreturn]] void throw_status(const grpc::Status& status);
}  // namespace internal

// A reply, or the status of a call that failed. Taking the value of a failure, in any way, throws StatusError.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(grpc::Status status, T value) : status_(std::move(status)), value_(std::move(value)) {}

  bool has_value() const { return status_.ok(); }
  explicit operator bool() const { return has_value(); }
  const grpc::Status& status() const { return status_; }

  T& value() & { return checked(*this); }
  const T& value() const& { return checked(*this); }
  T&& value() && { return std::move(value()); }
  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T&& operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  template <typename Self>
  static auto& checked(Self& self) {
    if (!self.has_value()) internal::throw_status(self.status_);
    return self.value_;
  }

  grpc::Status status_;
  T value_;
};

}  // namespace tern::rpc
