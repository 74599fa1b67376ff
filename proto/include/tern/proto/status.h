// How the kind of an Error crosses the wire.
#pragma once

#include <grpcpp/support/status_code_enum.h>

#include <optional>
#include <system_error>
#include <utility>

namespace tern::proto {

// The message with which an agent that stops ends its Watch calls.
inline constexpr const char* kAgentStopped = "the agent has stopped";

// The reasons for which an agent declines a call that it has understood.
inline constexpr std::pair<std::errc, grpc::StatusCode> kRefusals[] = {
    {std::errc::invalid_argument, grpc::StatusCode::INVALID_ARGUMENT},
    {std::errc::permission_denied, grpc::StatusCode::PERMISSION_DENIED},
    {std::errc::device_or_resource_busy, grpc::StatusCode::ABORTED},
    {std::errc::not_supported, grpc::StatusCode::FAILED_PRECONDITION},
};

inline grpc::StatusCode status_code(std::errc kind) {
  for (const auto& [refusal, code] : kRefusals) {
    if (refusal == kind) return code;
  }
  return kind == std::errc::operation_canceled ? grpc::StatusCode::UNAVAILABLE : grpc::StatusCode::INTERNAL;
}

inline std::optional<std::errc> refusal_kind(grpc::StatusCode status) {
  for (const auto& [refusal, code] : kRefusals) {
    if (code == status) return refusal;
  }
  return std::nullopt;
}

}  // namespace tern::proto
