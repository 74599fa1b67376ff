// A service as a simple model, for histories of any length in no time. Its collector runs when the heap doubles, and
// every two minutes.
#pragma once

#include <cmath>
#include <functional>
#include <random>

#include "analysis/steady.h"
#include "tern/analysis/judge.h"

namespace tern::analysis_test {

// Of seconds since the start.
using Curve = std::function<double(double)>;

inline Curve flat(double value) {
  return [=](double) { return value; };
}
// It gains `rate` a second between two times.
inline Curve ramp(double rate, double from = 0, double until = HUGE_VAL) {
  return [=](double time) { return rate * (std::clamp(time, from, until) - from); };
}
inline Curve saw(double height, double period) {
  return [=](double time) { return height * std::fmod(time, period) / period; };
}
inline Curve operator+(const Curve& a, const Curve& b) {
  return [=](double time) { return a(time) + b(time); };
}

struct Model {
  Curve live = flat(kMiB);
  // A second.
  double garbage = 0;
  Curve malloc = flat(2 * kMiB);
  Curve mapped = flat(0);
  Curve goroutines = flat(10);
  // Each sample of malloc's memory is up to this much higher, and so is what a cycle marks.
  double noise = 32 << 10;
  std::function<void(v1::Sample&)> change = [](v1::Sample&) {};
};

class MadeUpRun {
 public:
  explicit MadeUpRun(Model model, uint64_t seed = 1) : model_(std::move(model)), random_(seed) { step(); }

  const v1::History& until(int seconds) {
    while (now_ <= seconds) step();
    return history;
  }

  // Adds a site to the survival table, as an agent would have it now. `oldest` is the age at which its blocks go.
  void add_site(const std::string& type, int line, const Curve& held, double oldest = HUGE_VAL) {
    constexpr int kTimes = 24;
    constexpr double kSampleBytes = 32 << 10;
    v1::Survival& survival = *history.mutable_survival();
    const double now = now_ - 1;
    const bool is_first = survival.times_ns().empty();
    survival.set_has_malloc(true);
    survival.set_fully_judged_ns(static_cast<int64_t>(last_cycle_) * kSecond);
    v1::Survival::Site& site = *survival.add_sites();
    site.set_is_malloc(type == "malloc");
    site.mutable_entry()->set_type(type);
    site.mutable_entry()->set_bytes(std::llround(held(now)));
    site.mutable_entry()->add_frames()->set_address(line);
    // How much of what it holds now was there at that time.
    const auto stayed = [&](double time) {
      return std::isinf(oldest) ? held(time) : held(now) * std::max(1 - (now - time) / oldest, 0.0);
    };
    for (int i = 0; i <= kTimes; ++i) {
      const double time = now * i / kTimes;
      if (is_first) survival.add_times_ns(std::llround(time * kSecond));
      if (is_first) survival.add_sample_bytes(std::llround(kSampleBytes));
      site.add_held_bytes(std::llround(held(time)));
      site.add_born_bytes(std::llround(std::max(stayed(time) - (i == 0 ? 0 : stayed(now * (i - 1) / kTimes)), 0.0)));
      site.add_growth_error_bytes(
          std::llround(std::sqrt(std::abs(held(now) + held(time) - 2 * stayed(time)) * kSampleBytes)));
    }
  }

  v1::Diagnosis judge(analysis::Circumstances circumstances = {}) const {
    circumstances.name_site = [](const v1::Survival&, const v1::Census::Entry& entry) {
      return "shop.cc:" + std::to_string(entry.frames(0).address());
    };
    return analysis::judge(history, circumstances);
  }

  v1::History history;

 private:
  void step() {
    const double time = now_++;
    const auto noise = [&] { return model_.noise * static_cast<double>(random_() % 1000) / 1000; };
    const double live = model_.live(time);
    const double allocated = model_.garbage + std::max(live - std::exchange(live_, live), 0.0);
    total_ += allocated;
    heap_ += allocated;
    if (heap_ >= std::max(2 * marked_, 4.0 * kMiB) || time - last_cycle_ >= 120) {
      heap_ = marked_ = live + (model_.garbage > 0 ? noise() : 0);
      last_cycle_ = time;
      ++cycles_;
    }
    const double malloc = model_.malloc(time) + noise();
    v1::Sample& sample = *history.add_samples();
    sample.set_uptime_ns(std::llround(time * kSecond) + static_cast<int64_t>(random_() % 1'000'000));
    sample.set_heap_alloc_bytes(std::llround(heap_));
    sample.set_heap_inuse_bytes(std::llround(heap_));
    sample.set_heap_live_bytes(std::llround(marked_));
    sample.set_next_gc_bytes(std::llround(2 * marked_));
    sample.set_total_alloc_bytes(std::llround(total_));
    sample.set_limit_used_bytes(std::llround(heap_ + malloc));
    sample.set_num_gc(cycles_);
    sample.set_memory_limit_bytes(base::kNoLimit);
    sample.set_gc_percent(100);
    sample.set_procs(4);
    sample.set_goroutines(std::llround(model_.goroutines(time)));
    sample.mutable_ledger()->set_garbage_bytes(std::llround(heap_ - marked_));
    sample.mutable_ledger()->set_malloc_bytes(std::llround(malloc));
    sample.mutable_ledger()->set_unexplained_bytes(std::llround(model_.mapped(time)));
    model_.change(sample);
  }

  Model model_;
  std::mt19937_64 random_;
  int now_ = 0;
  double live_ = 0, heap_ = 0, marked_ = 0, total_ = 0, last_cycle_ = 0;
  uint64_t cycles_ = 0;
};

}  // namespace tern::analysis_test
