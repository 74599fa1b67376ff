// A node's lock guards its error and its list of children, their links included.
//
// A cancelled node gains no children, and leaves its parent's list only once its own is empty. So whatever is not
// cancelled yet can still be reached from above. Every canceller walks down until the list is empty, whether it came
// first or not. None waits for another, and none returns before all descendants are cancelled.
#include "tern/sched/context.h"

#include <algorithm>

#include "sync/channel_ops.h"
#include "tern/sched/sync.h"

namespace tern {
namespace sched {

struct ContextNode {
  bool is_cancelled() const { return done.closed.load(std::memory_order_acquire); }

  Channel done{Element<Unit>::kType, Channel::Kind::signal};
  // Set once, before `done` is closed.
  Error error{};
  int cause_value = 0;
  const std::error_category* cause_category = nullptr;

  base::Nanos deadline = base::kForever;
  Ptr<Alarm> alarm;
  Ptr<Task> callback;  // A node with one stands for an on_cancel, and is no context.
  Ptr<ContextNode> parent;
  Ptr<ContextNode> first_child;
  Ptr<ContextNode> next;
  Ptr<ContextNode> previous;
};

}  // namespace sched

namespace {

using sched::Caller;
using sched::ContextNode;

struct Reason {
  Error error;
  std::error_code cause;
};

Reason reason_of(const ContextNode& cancelled) {
  base::race_acquire(&cancelled.done);
  return {cancelled.error, {cancelled.cause_value, *cancelled.cause_category}};
}

void push_front(Ptr<ContextNode>& list, const Ptr<ContextNode>& node) {
  node->previous = nullptr;
  node->next = list;
  if (list) list->previous = node;
  list = node;
}

// Cancels one node. Returns false if it was cancelled already.
bool cancel_node(ContextNode& node, const Reason& reason, bool runs_callback) {
  if (node.is_cancelled()) return false;
  Ptr<sched::Task> callback;
  Ptr<sched::Alarm> alarm;
  {
    const Caller caller;
    sched::WakeList woken;
    sched::lock_channel(node.done);
    const bool is_first = !node.is_cancelled();
    if (is_first) {
      node.error = reason.error;
      node.cause_value = reason.cause.value();
      node.cause_category = &reason.cause.category();
      base::race_release(&node.done);  // err() does not wait for the lock.
      sched::close_locked(node.done, woken);
      callback = std::move(node.callback);
      alarm = std::move(node.alarm);
    }
    sched::unlock_channel(node.done);
    if (!is_first) return false;
    woken.wake(caller.processor());
  }
  if (alarm) alarm->set(base::kForever);
  if (callback && runs_callback) sched::start_task(std::move(callback));
  return true;
}

Ptr<ContextNode> first_child_of(ContextNode& node) {
  const Caller caller;
  sched::lock_channel(node.done);
  Ptr<ContextNode> child = node.first_child;
  sched::unlock_channel(node.done);
  return child;
}

// Does nothing if it has left already, or never joined.
void leave_parent(ContextNode& node) {
  ContextNode* const parent = node.parent.get();
  if (parent == nullptr) return;
  const Caller caller;
  sched::lock_channel(parent->done);
  if (node.previous || parent->first_child.get() == &node) {
    (node.previous ? node.previous->next : parent->first_child) = node.next;
    if (node.next) node.next->previous = node.previous;
    node.next = nullptr;
    node.previous = nullptr;
  }
  sched::unlock_channel(parent->done);
}

// Returns whether this call cancelled `root`. Without recursion, since a chain can be longer than a stack allows.
bool cancel_tree(ContextNode& root, const Reason& reason, bool runs_callback = true) {
  const bool is_first = cancel_node(root, reason, runs_callback);
  for (ContextNode* node = &root;;) {
    if (const Ptr<ContextNode> child = first_child_of(*node)) {
      cancel_node(*child, reason_of(*node), true);
      node = child.get();
      continue;
    }
    leave_parent(*node);
    if (node == &root) return is_first;
    node = node->parent.get();
  }
}

void expire(ContextNode& node) { cancel_tree(node, {Error::deadline_exceeded, Error::deadline_exceeded}); }

// `child` is not shared yet.
void adopt(const Ptr<ContextNode>& parent, const Ptr<ContextNode>& child) {
  if (!parent) return;
  child->parent = parent;
  {
    const Caller caller;
    sched::lock_channel(parent->done);
    const bool is_live = !parent->is_cancelled();
    if (is_live) push_front(parent->first_child, child);
    sched::unlock_channel(parent->done);
    if (is_live) return;
  }
  cancel_tree(*child, reason_of(*parent));
}

Ptr<ContextNode> make_child(const Ptr<ContextNode>& parent, base::Nanos deadline) {
  const base::Nanos inherited = parent ? parent->deadline : base::kForever;
  Ptr<ContextNode> child = make<ContextNode>();
  child->deadline = std::min(deadline, inherited);
  const bool has_own_deadline = deadline < inherited;
  const bool is_past = has_own_deadline && deadline <= base::now();
  Ptr<sched::Alarm> alarm;
  if (has_own_deadline && !is_past) {
    alarm = make<sched::Alarm>(sched::make_task([child] { expire(*child); }));
    child->alarm = alarm;
  }
  adopt(parent, child);
  if (is_past) expire(*child);
  if (alarm) {
    alarm->set(deadline);
    if (child->is_cancelled()) alarm->set(base::kForever);  // The canceller may have stopped it too early.
  }
  return child;
}

}  // namespace

Context Context::with_cancel() const { return with_deadline(Time::max()); }

Context Context::with_timeout(Duration timeout) const {
  return with_deadline(Time(Clock::duration(sched::deadline_after(timeout))));
}

Context Context::with_deadline(Time deadline) const {
  Context child = *this;
  child.node_ = make_child(node_, deadline.time_since_epoch().count());
  return child;
}

Context Context::without_cancel() const {
  Context result;
  result.values_ = values_;
  return result;
}

void Context::cancel(std::error_code cause) const {
  if (node_) cancel_tree(*node_, {Error::canceled, cause ? cause : Error::canceled});
}

sched::Channel* Context::done_channel() const { return node_ ? &node_->done : nullptr; }

Chan<Unit> Context::done() const { return Chan<Unit>(Ptr<sched::Channel>(gc::Adopt{}, done_channel())); }

std::error_code Context::err() const {
  return node_ && node_->is_cancelled() ? reason_of(*node_).error : std::error_code();
}

std::error_code Context::cause() const {
  return node_ && node_->is_cancelled() ? reason_of(*node_).cause : std::error_code();
}

std::optional<Time> Context::deadline() const {
  if (!node_ || node_->deadline == base::kForever) return std::nullopt;
  return Time(Clock::duration(node_->deadline));
}

CancelCallback Context::add_callback(const Ptr<sched::Task>& task) const {
  sched::share_task(task);
  CancelCallback handle;
  handle.node_ = make<ContextNode>();
  handle.node_->callback = task;
  adopt(node_, handle.node_);
  return handle;
}

bool CancelCallback::stop() const { return node_ && cancel_tree(*node_, {Error::canceled, Error::canceled}, false); }

}  // namespace tern
