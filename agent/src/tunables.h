#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>

#include "tern/base/internal/os.h"
#include "tern/v1/agent.pb.h"

namespace tern::agent {

// The runtime's settings: where each came from, changing them, and changing them back. Any thread may call any method.
// The program may change them too. It then has the last word, and a pending revert is dropped.
class Tunables {
 public:
  Tunables() = default;
  Tunables(const Tunables&) = delete;
  Tunables& operator=(const Tunables&) = delete;
  // Reverts what is temporary, since nobody else would.
  ~Tunables();

  // Logs each change to stderr. Throws Error, and has then changed nothing.
  void change(const v1::SetRequest& request, const std::string& caller);
  void describe(google::protobuf::RepeatedPtrField<v1::Setting>& out);

  base::Nanos next_revert() const;
  void revert_due(base::Nanos time = base::now());

 private:
  struct Change {
    std::string value;
    std::string caller;
    base::Nanos unix_time;
  };
  struct State {
    std::optional<Change> lasting;
    std::optional<Change> temporary;
    std::string reverts_to;
    base::Nanos revert_time = base::kForever;

    const std::optional<Change>& latest() const { return temporary ? temporary : lasting; }
  };

  // Returns the present value.
  std::string reconcile(size_t knob);

  mutable std::mutex mutex_;
  std::array<State, 3> states_;
};

}  // namespace tern::agent
