// The program that every allocator runs. It asks each in turn whether a block came from it.
#include <dlfcn.h>
#include <malloc.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "workload.h"

namespace {

// Null unless that function's allocator is in the process.
template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

uint64_t allocated_by_jemalloc() {
  uint64_t bytes = 0;
  size_t size = sizeof bytes;
  const auto mallctl = find<int(const char*, void*, size_t*, void*, size_t)>("mallctl");
  if (mallctl != nullptr) mallctl("thread.allocated", &bytes, &size, nullptr, 0);
  return bytes;
}

// Leaks the block.
std::string allocator_behind(void* (*allocate)(size_t)) {
  constexpr size_t kSize = 5000;  // More than glibc's thread cache takes.
  const auto tern_owns = find<int(const void*)>("tern_malloc_owns");
  const auto mimalloc_owns = find<bool(const void*)>("mi_is_in_heap_region");
  const auto tcmalloc_ownership = find<int(const void*)>("MallocExtension_GetOwnership");
  const uint64_t by_jemalloc = allocated_by_jemalloc();
  const size_t by_glibc = mallinfo2().uordblks;
  void* block = allocate(kSize);
  if (tern_owns != nullptr && tern_owns(block) != 0) return "tern";
  if (mimalloc_owns != nullptr && mimalloc_owns(block)) {
    return "mimalloc" + std::to_string(find<int()>("mi_version")()).substr(0, 1);
  }
  if (tcmalloc_ownership != nullptr && tcmalloc_ownership(block) == 1) return "tcmalloc";  // MallocExtension_kOwned.
  if (allocated_by_jemalloc() >= by_jemalloc + kSize) return "jemalloc";
  return mallinfo2().uordblks >= by_glibc + kSize ? "glibc" : "unknown";
}

}  // namespace

int main(int argc, char** argv) {
  const int status = bench::dispatch(argc, argv, [](const std::function<void()>& body) { body(); });
  printf("malloc=%s\nnew=%s\n", allocator_behind([](size_t size) { return malloc(size); }).c_str(),
         allocator_behind(operator new).c_str());
  return status;
}
