// The Boehm-Demers-Weiser collector, with parallel marking.
#pragma once

#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_allocator.h>

#include <new>
#include <utility>

#include "policy/threads.h"

namespace bench {

template <typename T>
using Ref = T*;

template <typename T>
using Array = std::vector<T, gc_allocator<T>>;

template <typename T, typename... Args>
Ref<T> make(Args&&... args) {
  constexpr bool kPointerFree = requires { typename T::PointerFree; };
  return new (kPointerFree ? GC_MALLOC_ATOMIC(sizeof(T)) : GC_MALLOC(sizeof(T))) T(std::forward<Args>(args)...);
}

inline void host(const std::function<void()>& work) {
  GC_INIT();
  GC_allow_register_threads();
  work();
}

inline void parallel(int64_t workers, const std::function<void(int64_t)>& work) {
  on_threads(workers, [&](int64_t worker) {
    GC_stack_base stack{};
    GC_get_stack_base(&stack);
    GC_register_my_thread(&stack);
    work(worker);
    GC_unregister_my_thread();
  });
}

}  // namespace bench
