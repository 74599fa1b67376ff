#include "tunables.h"

#include <algorithm>
#include <map>

#include "tern/base/fatal.h"
#include "tern/base/limits.h"
#include "tern/base/settings_syntax.h"
#include "tern/gc/control.h"
#include "tern/gc/internal/limit_setting.h"
#include "tern/sched/goroutine.h"
#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::agent {
namespace {

using support::Error;
using support::lower_case;

constexpr base::Nanos kLongestChange = base::kSecond * 3600 * 24 * 365;

// Each value has one spelling, which reads back exactly. So values are kept and compared as text.
std::string spell(int gc_percent) { return gc_percent < 0 ? "off" : std::to_string(gc_percent); }

std::string spell(base::MemoryLimit limit) {
  if (limit.container_share > 0) return support::format("%.10g%%", 100 * limit.container_share);
  if (limit.bytes == base::kNoLimit) return "off";
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; unit + 1 < kUnits.size() && limit.bytes != 0 && limit.bytes % 1024 == 0; ++unit) limit.bytes /= 1024;
  return std::to_string(limit.bytes) + kUnits[unit];
}

template <auto kParse>
std::string respell(const std::string& text) {
  const auto parsed = kParse(text);
  if (!parsed) throw Error(parsed.error);
  return spell(parsed.value);
}

struct Knob {
  const char* name;
  const char* variable;
  std::string (*initial)();
  std::string (*read)();
  int64_t (*effective)();
  // Null if it cannot be set.
  std::string (*check)(const std::string& text);
  void (*write)(const std::string& value);
};

constexpr std::array<Knob, 3> kKnobs{{
    {.name = "gogc",
     .variable = "GOGC",
     .initial = [] { return spell(base::settings().gc_percent); },
     .read = [] { return spell(mem_stats().gc_percent); },
     .effective = []() -> int64_t { return mem_stats().gc_percent; },
     .check = respell<base::parse_gc_percent>,
     .write = [](const std::string& value) { set_gc_percent(base::parse_gc_percent(value).value); }},
    {.name = "memlimit",
     .variable = "GOMEMLIMIT",
     .initial = [] { return spell(base::settings().memory_limit); },
     .read = [] { return spell(gc::memory_limit_setting()); },
     .effective = memory_limit,
     .check = respell<base::parse_memory_limit>,
     .write = [](const std::string& value) { gc::set_memory_limit_setting(base::parse_memory_limit(value).value); }},
    {.name = "maxprocs",
     .variable = "GOMAXPROCS",
     .initial =
         [] { return spell(base::settings().max_procs != 0 ? base::settings().max_procs : base::default_max_procs()); },
     .read = [] { return spell(max_procs()); },
     .effective = []() -> int64_t { return max_procs(); },
     .check = nullptr,
     .write = nullptr},
}};

size_t settable_knob(const std::string& name) {
  const std::string wanted = lower_case(support::trim(name));
  for (size_t i = 0; i < kKnobs.size(); ++i) {
    if (kKnobs[i].write != nullptr && (wanted == kKnobs[i].name || wanted == lower_case(kKnobs[i].variable))) return i;
  }
  throw Error('"' + name + "\" cannot be set; choose gogc or memlimit");
}

}  // namespace

Tunables::~Tunables() { revert_due(base::kForever); }

std::string Tunables::reconcile(size_t knob) {
  std::string value = kKnobs[knob].read();
  if (states_[knob].latest() && states_[knob].latest()->value != value) states_[knob] = {};
  return value;
}

void Tunables::change(const v1::SetRequest& request, const std::string& caller) {
  const base::Nanos duration = request.duration_ns();
  if (duration < 0 || duration > kLongestChange) throw Error("a temporary change may last at most a year");
  std::map<size_t, std::optional<std::string>> wanted;  // Nothing stands for the initial value.
  for (const v1::SetRequest::Change& change : request.changes()) {
    const size_t knob = settable_knob(change.name());
    if (wanted.contains(knob)) throw Error(support::format("%s is given twice; give it once", kKnobs[knob].name));
    try {
      wanted[knob] = lower_case(support::trim(change.value())) == "default"
                         ? std::nullopt
                         : std::optional(kKnobs[knob].check(change.value()));
    } catch (const Error& error) {
      throw Error(change.name() + '=' + change.value() + ": " + error.what());
    }
  }

  if (request.revert()) revert_due(base::kForever);
  const std::lock_guard lock(mutex_);
  for (const auto& [knob, text] : wanted) {
    const std::string before = reconcile(knob);
    const Change change{text.value_or(kKnobs[knob].initial()), caller, base::unix_time()};
    State& state = states_[knob];
    if (duration == 0) {
      state = {};
      if (text) state.lasting = change;
    } else {
      if (!state.temporary) state.reverts_to = before;
      state.temporary = change;
      state.revert_time = base::now() + duration;
    }
    kKnobs[knob].write(change.value);
    base::print("tern: %s changed from %s to %s by %s%s\n", kKnobs[knob].name, before.c_str(), change.value.c_str(),
                caller.c_str(), duration != 0 ? (", for " + support::format_duration(duration)).c_str() : "");
  }
}

void Tunables::describe(google::protobuf::RepeatedPtrField<v1::Setting>& out) {
  revert_due();
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < kKnobs.size(); ++i) {
    const Knob& knob = kKnobs[i];
    v1::Setting& setting = *out.Add();
    setting.set_name(knob.name);
    setting.set_value(reconcile(i));
    setting.set_initial(knob.initial());
    setting.set_effective(knob.effective());
    if (const auto& change = states_[i].latest()) {
      setting.set_source(v1::SOURCE_CONTROL);
      setting.set_changed_by(change->caller);
      setting.set_changed_unix_ns(change->unix_time);
    } else if (setting.value() != knob.initial()) {
      setting.set_source(v1::SOURCE_PROGRAM);
    } else {
      setting.set_source(support::environment(knob.variable).empty() ? v1::SOURCE_DEFAULT : v1::SOURCE_ENVIRONMENT);
    }
    if (!states_[i].temporary) continue;
    setting.set_reverts_in_ns(std::max<base::Nanos>(states_[i].revert_time - base::now(), 1));
    setting.set_reverts_to(states_[i].reverts_to);
  }
}

base::Nanos Tunables::next_revert() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::min_element(states_, {}, &State::revert_time)->revert_time;
}

void Tunables::revert_due(base::Nanos time) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < kKnobs.size(); ++i) {
    State& state = states_[i];
    if (!state.temporary || time < state.revert_time) continue;
    const std::string before = reconcile(i);
    if (!state.temporary) continue;
    kKnobs[i].write(state.reverts_to);
    base::print("tern: %s reverted from %s to %s\n", kKnobs[i].name, before.c_str(), state.reverts_to.c_str());
    state.temporary.reset();
    state.revert_time = base::kForever;
  }
}

}  // namespace tern::agent
