// Tags for CPU and goroutine profiles, as with Go's pprof.Do.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "tern/fwd.h"

namespace tern {

// Labels the calling goroutine, or plain thread, to the end of the scope:
//
//   Labels labels({{"route", "/cart"}, {"tenant", tenant}});
//
// Scopes nest, and an inner value hides an outer one with the same key. A goroutine that is started meanwhile has the
// labels for all its life. Keys and values are copied, and cut at 255 bytes. A profile shows as many labels as fit in
// 1,000 bytes, outermost first.
class Labels {
 public:
  struct Label {
    std::string_view key;
    std::string_view value;
  };

  [[nodiscard("give it a name, or it ends at once")]] Labels(std::initializer_list<Label> labels) { begin(labels); }
  // For a list that is known only at run time.
  [[nodiscard("give it a name, or it ends at once")]] explicit Labels(std::span<const Label> labels) { begin(labels); }
  // On the goroutine that made it.
  ~Labels();
  Labels(const Labels&) = delete;
  Labels& operator=(const Labels&) = delete;

 private:
  void begin(std::span<const Label> labels);
};

}  // namespace tern
