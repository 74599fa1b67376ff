// Starting the runtime's own threads.
#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <new>

#include "tern/base/fatal.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"
#include "tern/base/sanitizer.h"
#include "tern/base/signal_mask.h"
#include "tern/base/stack_walk.h"

namespace tern::base {
namespace {

std::atomic<bool> any_runtime_thread{false};
std::atomic<int> running_runtime_threads{0};
constinit RuntimeStack listed_stacks[4096];

class ListedStack {
 public:
  ListedStack(const void* frame, size_t stack_size) {
    constexpr size_t kAboveFrame = size_t{16} << 10;  // More than libc takes of the stack before the thread's entry.
    for (RuntimeStack& stack : listed_stacks) {
      const std::byte* unused = nullptr;
      if (!stack.high.compare_exchange_strong(unused, static_cast<const std::byte*>(frame))) continue;
      stack.size = stack_size - std::min(stack_size, kAboveFrame);
      entry_ = &stack;
      return;
    }
  }
  ~ListedStack() {
    if (entry_ == nullptr) return;
    entry_->size = 0;
    entry_->high = nullptr;
  }

 private:
  RuntimeStack* entry_ = nullptr;
};

// glibc takes a thread's thread_local variables out of the stack size that it is given.
size_t static_tls_bytes() {
  static const size_t bytes = [] {
    size_t total = 0;
    dl_iterate_phdr(
        [](dl_phdr_info* object, size_t, void* sum) {
          for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            if (header.p_type == PT_TLS) *static_cast<size_t*>(sum) += header.p_memsz;
          }
          return 0;
        },
        &total);
    return align_up(total, kOsPageSize);
  }();
  return bytes;
}

}  // namespace

int start_runtime_thread(const char* name, void (*body)(void*), void* argument, size_t stack_size) {
  const KeepErrno keep;
  struct Start {
    const char* name;
    void (*body)(void*);
    void* argument;
    size_t stack_size;
  };
  auto* start = new (std::nothrow) Start{name, body, argument, stack_size};
  if (start == nullptr) return ENOMEM;
  const auto entry = [](void* pointer) -> void* {
    const Start begun = *static_cast<Start*>(pointer);
    delete static_cast<Start*>(pointer);
    pthread_setname_np(pthread_self(), begun.name);
    ++running_runtime_threads;
    note_thread_entry();
    const RacesIgnored ignored;  // Goroutines are fibers, and are still checked.
    const ListedStack listed(__builtin_frame_address(0), begun.stack_size);
    begun.body(begun.argument);
    return nullptr;
  };

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, stack_size + static_tls_bytes());
  any_runtime_thread = true;
  // Not by an attribute: ASan gives a new thread its creator's mask regardless.
  const sigset_t mask = runtime_signal_mask();
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &mask, &before);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, entry, start);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) delete start;
  return error;
}

void start_vital_thread(const char* name, void (*body)(void*), size_t stack_size) {
  if (const int error = start_runtime_thread(name, body, nullptr, stack_size)) fail_to_start_thread(error);
}

void fail_to_start_thread(int error) { fatal("cannot start a thread: %s (%s)", error_text(error), kThreadLimits); }

bool has_started_runtime_thread() { return any_runtime_thread; }
int runtime_thread_count() { return running_runtime_threads; }
std::span<const RuntimeStack> runtime_stacks() { return listed_stacks; }

}  // namespace tern::base
