// What the runtime needs from the CPU. A port to another architecture starts here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/internal/toolchain.h"

#define TERN_INLINE [[gnu::always_inline]] inline

namespace tern::base {

inline constexpr size_t kCacheLine = 64;
// The unit of mmap and madvise. x86-64 has only this one; an arm64 kernel may be built for 16 or 64 KiB.
inline constexpr size_t kOsPageSize = 4096;
inline constexpr size_t kHugePageSize = size_t{2} << 20;
inline constexpr size_t kPageTableReach = kHugePageSize;  // What one page of page tables maps.
// A pointer fits in this many bits, and the rest of a word may hold something else. With five levels of page tables,
// Linux still maps nothing higher unless it is asked to.
inline constexpr int kAddressBits = 47;
// No pointer is this or anywhere near it, as none carries a tag in its top byte.
inline constexpr uintptr_t kFarFromAnyAddress = uintptr_t{1} << 63;

// One round of a spin loop.
TERN_INLINE void cpu_relax() { __builtin_ia32_pause(); }

// The compiler moves no memory access across this. Orders a thread against its own signal handlers.
TERN_INLINE void compiler_fence() { asm volatile("" ::: "memory"); }

// Other threads see this one's earlier stores before its later ones, even plain ones. x86 never reorders two stores.
TERN_INLINE void order_stores() { compiler_fence(); }

// This thread's earlier loads are done before its later ones, even plain or vector ones. x86 never reorders two loads.
TERN_INLINE void order_loads() { compiler_fence(); }

// Starts to bring `address` into the cache. GCC would drop a loop or a function that has only __builtin_prefetch.
TERN_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// `address` is in a register here, and what it points to is in memory.
TERN_INLINE void escape(const volatile void* address) { asm volatile("" ::"r"(address) : "memory"); }

// Baseline x86-64 has no such instruction, and GCC would make std::popcount a call.
TERN_INLINE int count_bits(uint64_t word) {
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return static_cast<int>(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

// `condition ? yes : no`, without the branch that a compiler may take to be predictable.
template <typename T>
TERN_INLINE T* choose(bool condition, T* yes, T* no) {
  asm("testb %1, %1\n cmovne %2, %0" : "+r"(no) : "q"(condition), "r"(yes) : "cc");
  return no;
}

// Whether `address` is a multiple of 8, whatever its type promises.
TERN_INLINE bool is_word_aligned(const void* address) {
#ifdef __clang__
  // Clang takes `this` and references to be aligned. GCC goes only by what it can prove, as it can of a local.
  asm("" : "+r"(address));
#endif
  return reinterpret_cast<uintptr_t>(address) % sizeof(void*) == 0;
}

// Whether `address` has none of the bits of `mask`. Compilers take two instructions, and Clang may assume the low bits.
TERN_INLINE bool lacks_bits(const void* address, const uintptr_t& mask) {
  bool none;
  asm("testq %1, %2" : "=@ccz"(none) : "r"(address), "m"(mask));
  return none;
}

// Reads a word that another thread may be writing. Sanitizers do not see the read.
TERN_INLINE uintptr_t racy_load(const void* address) {
  uintptr_t word;
  asm volatile("movq %1, %0" : "=r"(word) : "m"(*static_cast<const char(*)[8]>(address)));
  return word;
}

// The registers that a call preserves. Together with the stack they hold all that the callers still need.
struct CalleeSaved {
  uintptr_t registers[6];

  TERN_INLINE void capture() {
    asm volatile(
        "movq %%rbx, 0(%0)\n movq %%rbp, 8(%0)\n movq %%r12, 16(%0)\n"
        "movq %%r13, 24(%0)\n movq %%r14, 32(%0)\n movq %%r15, 40(%0)" ::"D"(registers)
        : "memory");
  }
};

// A system call that needs none of the C library's memory, and that no wrapper sees. An error comes back negated.
TERN_INLINE long raw_syscall(long number, uintptr_t first, uintptr_t second = 0, uintptr_t third = 0,
                             uintptr_t fourth = 0, uintptr_t fifth = 0, uintptr_t sixth = 0) {
  asm volatile("movq %4, %%r10\n movq %5, %%r8\n movq %6, %%r9\n syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "rme"(fourth), "rme"(fifth), "rme"(sixth)
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return number;
}

TERN_INLINE std::byte* stack_pointer() {
  std::byte* sp;
  asm volatile("movq %%rsp, %0" : "=r"(sp));
  return sp;
}

// What a function may use below its stack pointer. A signal leaves it alone.
inline constexpr size_t kRedZone = 128;

// The memory of a stack. It grows down from `high`.
struct StackBounds {
  std::byte* low = nullptr;
  std::byte* high = nullptr;

  bool contains(const void* address) const { return address >= low && address < high; }
};

// A function's place in its code and on its stack: the registers from which its callers can be found.
struct Frame {
  uintptr_t pc = 0;
  std::byte* sp = nullptr;
  uintptr_t fp = 0;
  uintptr_t bx = 0;
  bool is_exact = false;  // `pc` is the next instruction to run. Otherwise it is a return address.

  // The caller's own.
  TERN_INLINE static Frame here() {
    Frame frame{.is_exact = true};
    asm volatile("leaq 0(%%rip), %0\n movq %%rsp, %1\n movq %%rbp, %2\n movq %%rbx, %3"
                 : "=a"(frame.pc), "=c"(frame.sp), "=d"(frame.fp), "=S"(frame.bx));
    return frame;
  }
};

// The running thread's instance of a TERN_THREAD_LOCAL. A compiler keeps the address of an ordinary thread_local
// across calls, which goes wrong once a goroutine has moved to another thread. This holds only the offset, which is
// the same on every thread, and each access is volatile.
template <typename T>
struct ThreadLocal {
  intptr_t offset;

  // Valid until the next goroutine switch.
  TERN_INLINE T* operator->() const {
    std::byte* thread_pointer;
    asm volatile("movq %%fs:0, %0" : "=r"(thread_pointer));
    return reinterpret_cast<T*>(thread_pointer + offset);
  }

  // Reads the word-sized member at `kMember` in one instruction.
  template <typename Word, size_t kMember>
  TERN_INLINE Word load() const {
    Word word;
    asm volatile("mov %%fs:%c2(%1), %0" : "=r"(word) : "r"(offset), "i"(kMember) : "memory");
    return word;
  }

  // Whether `address` lies in the range whose start and size are the two words at `kMember`.
  template <size_t kMember>
  TERN_INLINE bool range_contains(const void* address) const {
    bool below;
    asm volatile("subq %%fs:%c3(%2), %1\n cmpq %%fs:%c3+8(%2), %1"
                 : "=@ccb"(below), "+&r"(address)
                 : "r"(offset), "i"(kMember));
    return below;
  }
};

// A run of free blocks that its owner bumps through, upwards.
//
// If they are scattered, the first word of each says how far the next is from its end. So a hole's end costs no
// mispredicted branch. But each step then waits for a load, which adjacent blocks are spared.
struct BumpRange {
  static constexpr uintptr_t kScattered = uintptr_t{1} << 63;

  static BumpRange of(std::byte* first, const std::byte* end, bool are_scattered) {
    return {first, reinterpret_cast<uintptr_t>(end) | (are_scattered ? kScattered : 0)};
  }

  // Takes a block of `size` bytes, or returns false. The result is in a register before `next` moves past it, and its
  // first word is zeroed only then. So a signal handler finds each block in the run or in the registers.
  TERN_INLINE bool take(size_t size, std::byte*& block) {
    bool fits;
    // With its sign, the limit of a scattered run is below any block.
    asm volatile("movq %2, %1\n cmpq %3, %1" : "=@ccl"(fits), "=&r"(block) : "m"(next), "m"(limit));
    if (fits) [[likely]] {
      asm volatile("movq %2, %0" : "=m"(next), "+r"(block) : "r"(block + size) : "memory");
      return true;
    }
    uintptr_t end;
    asm volatile("movq %3, %1\n btcq $63, %1\n cmpq %1, %2" : "=@ccl"(fits), "=&r"(end) : "r"(block), "m"(limit));
    if (!fits) [[unlikely]] {
      return false;
    }
    std::byte* after = block + size;
    asm volatile("addq (%1), %2\n movq %2, %0\n movq $0, (%1)" : "=m"(next), "+&r"(block), "+&r"(after)::"memory");
    return true;
  }

  std::byte* end() const { return reinterpret_cast<std::byte*>(limit & ~kScattered); }
  bool empty() const { return next >= end(); }
  // The same without its first block.
  BumpRange rest(size_t size) const { return {next + size + (limit >= kScattered ? racy_load(next) : 0), limit}; }

  std::byte* next = nullptr;
  uintptr_t limit = 0;  // The end of the last block, and kScattered.
};

}  // namespace tern::base

// Declares `accessor()`, a ThreadLocal<Type> for the variable that TERN_DEFINE_THREAD_LOCAL(Type, symbol) defines.
#define TERN_THREAD_LOCAL(Type, symbol, accessor)               \
  TERN_INLINE ::tern::base::ThreadLocal<Type> accessor() {      \
    intptr_t offset;                                            \
    asm("movq " #symbol "@gottpoff(%%rip), %0" : "=r"(offset)); \
    return {offset};                                            \
  }

// `used` keeps link-time optimisation from dropping or renaming a symbol that only assembly refers to. It does not
// make the linker take the file from an archive, so put this in a file that C++ code refers to.
#define TERN_DEFINE_THREAD_LOCAL(Type, symbol)                                                                    \
  extern "C" {                                                                                                    \
  [[gnu::used, gnu::visibility("default"), gnu::tls_model("initial-exec")]] constinit thread_local Type symbol{}; \
  }
