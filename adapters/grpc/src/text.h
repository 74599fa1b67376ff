// Keeping users' text from ending the process, or forging a line of its log.
#pragma once

#include <absl/strings/escaping.h>
#include <grpc/grpc.h>

#include <stdexcept>
#include <string>

namespace tern::rpc::internal {

inline std::string quoted(const std::string& text) { return '"' + absl::Utf8SafeCEscape(text) + '"'; }

// gRPC aborts when it comes to send metadata that is not legal.
inline void check_metadata(const std::string& key, const std::string& value) {
  const grpc_slice key_slice = grpc_slice_from_static_buffer(key.data(), key.size());
  if (grpc_header_key_is_legal(key_slice) == 0) {
    throw std::invalid_argument("the metadata key " + quoted(key) + " must be made of a-z, 0-9 and \"-_.\"");
  }
  if (grpc_is_binary_header(key_slice) == 0 &&
      grpc_header_nonbin_value_is_legal(grpc_slice_from_static_buffer(value.data(), value.size())) == 0) {
    throw std::invalid_argument("the value of " + quoted(key) + " must be printable ASCII, or the key end in -bin");
  }
}

}  // namespace tern::rpc::internal
