#include "tern/base/vector_registers.h"

#define TERN_LOWER_VECTORS                                                                                            \
  "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", \
      "xmm14", "xmm15"

namespace tern::base {
namespace {

// A 128-bit write zeroes the whole register, and does not slow the clock of CPUs that a 512-bit one would.
[[gnu::target("avx512vl")]] void clear_upper_sixteen() {
  asm volatile(
      ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n vpxord %%xmm\\n, %%xmm\\n, %%xmm\\n\n .endr" ::
          : "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25", "xmm26", "xmm27",
            "xmm28", "xmm29", "xmm30", "xmm31");
}

}  // namespace

void clear_vector_registers() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl")) clear_upper_sixteen();
  if (__builtin_cpu_supports("avx")) {
    asm volatile("vzeroall" ::: TERN_LOWER_VECTORS);
  } else {
    asm volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pxor %%xmm\\n, %%xmm\\n\n .endr" ::
                     : TERN_LOWER_VECTORS);
  }
}

}  // namespace tern::base
