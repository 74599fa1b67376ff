// Only their owner touches Locals, except that a profile reads the labels: from another thread, or from a signal
// handler. The owner never changes a text. It replaces it, and frees the old one once no reader is left.
//
//   owner                              reader
//   replace the pointer                ++readers
//   wait until readers == 0            load the pointer, and copy the text
//   free what it pointed to            --readers
//
// All four accesses are sequentially consistent, so either the owner sees the reader or the reader sees the new
// pointer. A reader waits for nothing, so a handler may interrupt the owner anywhere. A lock would deadlock there.
#include "core/locals.h"

#include <cxxabi.h>

#include <array>
#include <utility>

#include "report/label_stack.h"
#include "tern/base/fatal.h"
#include "tern/sched/internal/local_value.h"

extern "C" void* __dso_handle;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming): the C++ ABI's.

namespace tern::sched {

struct Locals {
  LocalValue* newest = nullptr;
  LabelStack labels;
};

namespace {

// The count is outside the record, which has no room for it.
std::atomic<int>& readers_of(const std::atomic<Locals*>& locals) {
  struct alignas(base::kCacheLine) Stripe {
    std::atomic<int> readers{0};
  };
  static constinit std::array<Stripe, 61> stripes;
  return stripes[reinterpret_cast<uintptr_t>(&locals) % stripes.size()].readers;
}

void await_readers(const std::atomic<Locals*>& locals) {
  while (readers_of(locals) != 0 && !base::is_forked_child()) base::yield_cpu();
}

Locals& ensure_locals() {
  Goroutine* const goroutine = current_goroutine();
  std::atomic<Locals*>& locals = locals_of(goroutine);
  if (Locals* const present = locals.load(std::memory_order_relaxed)) return *present;
  auto* const made = new Locals;
  locals.store(made, std::memory_order_release);
  // A thread_local would register its destructor only once, and a later destructor may use a Local again.
  if (goroutine == nullptr) {
    abi::__cxa_thread_atexit([](void*) { end_locals(locals_of(nullptr)); }, nullptr, &__dso_handle);
  }
  return *made;
}

LocalValue* find(const Locals* locals, uint64_t key) {
  LocalValue* value = locals != nullptr ? locals->newest : nullptr;
  while (value != nullptr && value->key != key) value = value->older;
  return value;
}

// Its destructor can still find it, as a thread_local's can. Otherwise one that logs would make a new value each time.
void destroy(Locals& locals, LocalValue* value) {
  if (value == nullptr || std::exchange(value->is_dying, true)) return;
  value->destroy_value();
  LocalValue** link = &locals.newest;
  while (*link != value) link = &(*link)->older;
  *link = value->older;
  delete value;
}

void destroy_values(Locals& locals) {
  constexpr size_t kMostLateValues = 10'000;  // Far more than a program has Locals.
  size_t allowed = kMostLateValues;
  for (const LocalValue* value = locals.newest; value != nullptr; value = value->older) ++allowed;
  // One that is dying already has called exit() from its destructor.
  while (locals.newest != nullptr && !locals.newest->is_dying) {
    if (allowed-- == 0) base::fatal("the destructors of Local values keep making new ones: use get() in them, not *");
    destroy(locals, locals.newest);
  }
}

}  // namespace

LocalValue* find_local(const LocalKey& key) { return find(own_locals(), key.load(std::memory_order_relaxed)); }

void set_local(LocalKey& key, LocalValue* value, LocalValue::Copy copy) {
  static constinit std::atomic<uint64_t> last_key{0};
  if (uint64_t none = 0; key == none) key.compare_exchange_strong(none, ++last_key);
  Locals* locals = nullptr;
  try {
    locals = &ensure_locals();
  } catch (...) {
    value->destroy_value();
    delete value;
    throw;
  }
  LocalValue* const replaced = find(locals, key);
  value->key = key;
  value->copy = copy;
  value->older = std::exchange(locals->newest, value);
  destroy(*locals, replaced);
}

void reset_local(const LocalKey& key) {
  if (LocalValue* const value = find_local(key)) destroy(*own_locals(), value);
}

void DiscardLocals::operator()(Locals* locals) const {
  destroy_values(*locals);
  delete locals;
}

Inheritance bequeath() {
  if (own_locals() == nullptr) return nullptr;
  const Locals& parent = *own_locals();
  Inheritance child;
  LocalValue** link = nullptr;
  const auto ensure_child = [&] {
    if (child) return;
    child.reset(new Locals);
    link = &child->newest;
  };
  for (const LocalValue* value = parent.newest; value != nullptr; value = value->older) {
    if (value->copy == nullptr || value->is_dying) continue;
    ensure_child();
    LocalValue* const copy = value->copy(*value);
    copy->key = value->key;
    copy->copy = value->copy;
    *std::exchange(link, &copy->older) = copy;
  }
  if (!parent.labels.text().empty()) {
    ensure_child();
    child->labels.inherit(parent.labels);
  }
  return child;
}

void end_locals(std::atomic<Locals*>& locals) {
  destroy_values(*locals.load(std::memory_order_relaxed));
  const std::unique_ptr<Locals> ended(locals.exchange(nullptr));
  await_readers(locals);
}

std::string_view copy_labels(const std::atomic<Locals*>& locals, std::span<char> buffer) {
  if (locals.load(std::memory_order_relaxed) == nullptr) return {};
  size_t size = 0;
  ++readers_of(locals);
  if (const Locals* const present = locals.load()) {
    // Not memcpy, which ThreadSanitizer would see without the protocol around it.
    for (const char byte : present->labels.text().substr(0, buffer.size())) {
      static_cast<volatile char&>(buffer[size++]) = byte;
    }
  }
  --readers_of(locals);
  return {buffer.data(), size};
}

}  // namespace tern::sched

namespace tern {

void Labels::begin(std::span<const Label> labels) {
  const sched::LabelStack::Replaced replaced = sched::ensure_locals().labels.push(this, labels);
  sched::await_readers(sched::locals_of(sched::current_goroutine()));
}

Labels::~Labels() {
  sched::Locals* const locals = sched::own_locals();
  if (locals == nullptr) return;  // A global outlives its thread's labels.
  const sched::LabelStack::Replaced replaced = locals->labels.remove(this);
  sched::await_readers(sched::locals_of(sched::current_goroutine()));
}

}  // namespace tern
