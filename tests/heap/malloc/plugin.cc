// A library for dlopen.
#include <new>
#include <vector>

namespace {
const std::vector<int> numbers(100);
thread_local char storage[1 << 16];  // The loader gets this from malloc.
}  // namespace

extern "C" {

const void* allocated_while_loading() { return numbers.data(); }
const void* thread_local_block() { return storage; }

int catches_bad_alloc() {
  try {
    void* volatile block = operator new(std::size_t{1} << 60);
    operator delete(block);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

}  // extern "C"
