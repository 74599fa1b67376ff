#include "tern/grpc/client.h"

#include <google/protobuf/unknown_field_set.h>

#include <atomic>
#include <chrono>
#include <deque>

#include "queue.h"
#include "text.h"

namespace tern::rpc {
namespace internal {
namespace {

// In the range that protobuf keeps from schemas.
constexpr int kUnreadField = 19'999;

// gRPC's clock would overflow near Time::max().
constexpr std::chrono::hours kFarthestDeadline(24 * 365 * 10);

class Queues {
 public:
  Queues() : queues_(queue_count()) {
    for (grpc::CompletionQueue& queue : queues_) start_draining(queue).detach();
  }

  grpc::CompletionQueue& next() { return queues_[turn_.fetch_add(1, std::memory_order_relaxed) % queues_.size()]; }

 private:
  std::deque<grpc::CompletionQueue> queues_;
  std::atomic<size_t> turn_{0};
};

}  // namespace

ClientCall::ClientCall(const Context& context, grpc::ClientContext* settings)
    : settings_(settings != nullptr ? settings : &own_settings_.emplace()), context_(context) {
  if (settings_->c_call() != nullptr) throw std::invalid_argument("a grpc::ClientContext serves only one call");
  if (const std::optional<Time> deadline = context.deadline()) {
    const Clock::duration left = std::min<Clock::duration>(*deadline - Clock::now(), kFarthestDeadline);
    settings_->set_deadline(std::min(settings_->deadline(), std::chrono::system_clock::now() + left));
  }
  if (context.err()) settings_->TryCancel();
  if (!context.done()) return;
  on_cancel_ = context.on_cancel([this] {
    settings_->TryCancel();
    cancelled_.close();
  });
}

ClientCall::~ClientCall() {
  if (context_.done() && !on_cancel_.stop()) cancelled_.recv();
}

grpc::CompletionQueue* ClientCall::queue() {
  // Never destroyed: calls may be in progress at exit.
  static Queues* const queues = new Queues;
  return &queues->next();
}

ClientCall::Turn ClientCall::await_turn() const {
  // Several of the kernel's time slices. Going ahead afterwards lets an interceptor wait, or make a call of its own.
  constexpr std::chrono::milliseconds kLongestWait(50);
  static Semaphore* const turns = new Semaphore(max_procs());
  if (turns->try_acquire()) return Turn(turns);
  const Context waiting = context_.with_timeout(kLongestWait);
  const CancelGuard guard(waiting);
  return Turn(turns->acquire(waiting) ? turns : nullptr);
}

grpc::Status ClientCall::explain(grpc::Status status) const {
  // The context's timer, gRPC's and the server's race, and all but gRPC's show as a cancellation.
  const std::optional<Time> deadline = context_.deadline();
  if (status.error_code() != grpc::StatusCode::CANCELLED || context_.err() == Error::canceled || !deadline ||
      Clock::now() < *deadline) {
    return status;
  }
  return {grpc::StatusCode::DEADLINE_EXCEEDED, "Deadline Exceeded"};
}

grpc::Status ClientCall::explain(grpc::Status status, bool ok, const google::protobuf::Message& reply) const {
  if (!status.ok()) return explain(std::move(status));
  if (is_unread(reply)) return {grpc::StatusCode::INTERNAL, "the server sent no reply"};
  return ok ? status : unparsable_reply();
}

void mark_unread(google::protobuf::Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddVarint(kUnreadField, 0);
}

bool is_unread(const google::protobuf::Message& message) {
  const google::protobuf::UnknownFieldSet& fields = message.GetReflection()->GetUnknownFields(message);
  return !fields.empty() && fields.field(fields.field_count() - 1).number() == kUnreadField;
}

grpc::Status unparsable_reply() { return {grpc::StatusCode::INTERNAL, "the server's reply does not parse"}; }

void throw_status(const grpc::Status& status) { throw StatusError(status); }

}  // namespace internal

void add_metadata(grpc::ClientContext& settings, const std::string& key, const std::string& value) {
  internal::check_metadata(key, value);
  settings.AddMetadata(key, value);
}

}  // namespace tern::rpc
