// The Labels scopes that a goroutine or a plain thread is in.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tern/sched/labels.h"

namespace tern::sched {

// Only its owner may call it, except for text().
class LabelStack {
 public:
  // The text that a change replaced. Keep it until no profile can be reading it.
  using Replaced = std::unique_ptr<const std::string>;

  LabelStack() = default;
  ~LabelStack() { delete text_.load(std::memory_order_relaxed); }
  LabelStack(const LabelStack&) = delete;
  LabelStack& operator=(const LabelStack&) = delete;

  // The labels in force, for decode_labels. Safe in a signal handler.
  std::string_view text() const {
    const std::string* const text = text_.load();
    return text != nullptr ? *text : std::string_view();
  }

  // Before anyone else can see it.
  void inherit(const LabelStack& parent);

  [[nodiscard]] Replaced push(const Labels* scope, std::span<const Labels::Label> labels);
  // Scopes may end in any order. Does nothing for one that is not here.
  [[nodiscard]] Replaced remove(const Labels* scope);

 private:
  struct Scope {
    const Labels* owner;  // Null for what was inherited.
    std::string text;
  };

  Replaced publish();

  std::vector<Scope> scopes_;
  std::atomic<const std::string*> text_{nullptr};
};

}  // namespace tern::sched
