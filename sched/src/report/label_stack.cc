// Labels are kept as one text, so that a signal handler can copy them: keys and values in turn, each after a byte with
// its length.
#include "report/label_stack.h"

#include <algorithm>
#include <climits>

#include "core/cut_text.h"
#include "tern/sched/internal/profiling.h"

namespace tern::sched {
namespace {

using Label = Labels::Label;

std::string encode(std::span<const Label> labels, size_t room = SIZE_MAX) {
  std::string text;
  for (const Label& label : labels) {
    const size_t before = text.size();
    for (const std::string_view whole : {label.key, label.value}) {
      const std::string_view part = cut_utf8(whole, UCHAR_MAX);
      text += static_cast<char>(part.size());
      text += part;
    }
    if (text.size() > room) text.resize(before);
  }
  return text;
}

std::string_view take_part(std::string_view& text) {
  const std::string_view part = text.substr(1, static_cast<unsigned char>(text.front()));
  text.remove_prefix(1 + part.size());
  return part;
}

}  // namespace

std::vector<Label> decode_labels(std::string_view text) {
  std::vector<Label> labels;
  while (!text.empty()) labels.push_back({take_part(text), take_part(text)});
  return labels;
}

void LabelStack::inherit(const LabelStack& parent) {
  if (parent.text().empty()) return;
  scopes_.push_back({nullptr, std::string(parent.text())});
  text_.store(new std::string(parent.text()), std::memory_order_relaxed);
}

LabelStack::Replaced LabelStack::push(const Labels* scope, std::span<const Label> labels) {
  scopes_.push_back({scope, encode(labels)});
  try {
    return publish();
  } catch (...) {
    scopes_.pop_back();
    throw;
  }
}

LabelStack::Replaced LabelStack::remove(const Labels* scope) {
  return std::erase_if(scopes_, [&](const Scope& one) { return one.owner == scope; }) != 0 ? publish() : nullptr;
}

LabelStack::Replaced LabelStack::publish() {
  std::vector<Label> merged;
  for (const Scope& scope : scopes_) {
    for (const Label& label : decode_labels(scope.text)) {
      const auto hidden = std::ranges::find(merged, label.key, &Label::key);
      (hidden != merged.end() ? *hidden : merged.emplace_back()) = label;
    }
  }
  return Replaced(text_.exchange(merged.empty() ? nullptr : new std::string(encode(merged, kMaxLabelText))));
}

}  // namespace tern::sched
