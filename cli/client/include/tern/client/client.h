// Calls to an agent, behind an interface that keeps gRPC's headers in one file.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "tern/client/target.h"
#include "tern/v1/agent.pb.h"

namespace tern::client {

struct Failure {
  enum class Kind : uint8_t {
    unreachable,  // It may well answer later.
    refused,      // Someone has to mend something first.
    exited,       // The target is a pid, and the process is gone.
  };
  Kind kind;
  std::string message;        // The cause and the mend. Untrusted text.
  bool said_goodbye = false;  // The agent ended the stream itself, as it stopped.
};

class Client {
 public:
  // For a TCP target, reads the token and the TLS files. Throws support::Error.
  explicit Client(Target target);
  ~Client();

  const Target& target() const { return target_; }

  // Connects, and hands over batches until the stream breaks or `stop` is requested.
  Failure watch(const v1::WatchRequest& request, const std::stop_token& stop,
                const std::function<void(const v1::WatchResponse&)>& receive) const;

  // The rest throw support::Error. Its kind is invalid_argument, permission_denied, device_or_resource_busy or
  // not_supported if the agent declined, and host_unreachable if it gave no answer.
  v1::StatsResponse stats(const std::stop_token& stop = {}, bool fresh_ledger = false, bool survival = false) const;
  v1::LatencyResponse latency(const std::stop_token& stop) const;
  v1::CollectResponse collect(const v1::CollectRequest& request) const;
  v1::SetResponse set(const v1::SetRequest& request) const;
  void snapshot(const std::stop_token& stop, const std::function<void(const v1::SnapshotChunk&)>& receive) const;
  // The chunks, joined.
  v1::ProfileChunk profile(const v1::ProfileRequest& request, const std::stop_token& stop = {}) const;

 private:
  class Dialer;

  Target target_;
  std::unique_ptr<const Dialer> dialer_;
};

}  // namespace tern::client
