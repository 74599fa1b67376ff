// Guesses whether the program fills the buffers that it allocates. If it does, huge pages make them several times
// cheaper to fault in and to use. If they are stacks, or buffers sized for the worst case, huge pages waste memory.
//
// A trial hands out some buffers in small pages. They were filled if the process has taken about one fault for each
// fresh page since. That earns huge pages for a bounded amount, and then comes the next trial. (mincore would be
// exact, but systemd's usual filter kills a service for it.)
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/internal/arch.h"
#include "tern/base/page_faults.h"

namespace tern::heap {

class FillForecast {
 public:
  // Whether a buffer that needs fresh pages should get huge ones.
  bool expects_filled(size_t bytes) {
    if (trial_buffers_ >= kTrialBytes) {
      const size_t faulted = (base::minor_faults() - faults_before_) * base::kOsPageSize;
      // Far more faults than pages have some other cause, and prove nothing.
      const bool filled = faulted >= trial_fresh_ - trial_buffers_ / 8 && faulted <= trial_fresh_ + trial_buffers_ / 2;
      credit_ = filled ? kCreditBytes : 0;
      trial_buffers_ = 0;
    }
    if (credit_ >= bytes) {
      credit_ -= bytes;
      return true;
    }
    if (trial_buffers_ == 0) {
      faults_before_ = base::minor_faults();
      trial_fresh_ = credit_ = 0;
    }
    trial_buffers_ += bytes;
    return false;
  }

  // For all that is handed out in fresh small pages, buffer or not.
  void note_fresh(size_t bytes) { trial_fresh_ += bytes; }

 private:
  static constexpr size_t kTrialBytes = size_t{4} << 20;  // A guess: enough faults to stand out from the rest.
  // The most that one wrong guess can waste.
  static constexpr size_t kCreditBytes = size_t{64} << 20;

  size_t credit_ = 0;
  size_t trial_buffers_ = 0;
  size_t trial_fresh_ = 0;
  uint64_t faults_before_ = 0;
};

}  // namespace tern::heap
