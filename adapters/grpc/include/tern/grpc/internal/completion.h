// What the adapter hands to gRPC's completion queues. Not for users.
#pragma once

#include "tern/sched/chan.h"

namespace tern::rpc::internal {

class Tag {
 public:
  void* tag() { return this; }
  // Runs on the queue's thread, so it must not wait.
  virtual void complete(bool ok) = 0;

 protected:
  ~Tag() = default;
};

// For one operation at a time, which must be waited for.
class Completion final : public Tag {
 public:
  void complete(bool ok) override {
    const Chan<bool> outcome = outcome_;  // The waiter may destroy this object before the send returns.
    outcome.send(ok);
  }
  bool wait() const { return *outcome_.recv(); }
  const Chan<bool>& outcome() const { return outcome_; }

 private:
  Chan<bool> outcome_{1};
};

}  // namespace tern::rpc::internal
