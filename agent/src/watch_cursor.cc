#include "watch_cursor.h"

#include <utility>

#include "tern/proto/cycle_record.h"

namespace tern::agent {

WatchCursor::WatchCursor(const Sampler& sampler, const v1::WatchRequest& request)
    : sampler_(sampler), expects_every_cycle_(!request.instance().empty()) {
  if (request.instance() == sampler.process().instance()) {
    cycle_ = request.after_cycle();
    sample_ = request.after_sample();
  } else if (request.instance().empty() && request.max_age_ns() > 0) {
    skip_older_than(base::now() - base::start_time() - request.max_age_ns());
  }
}

void WatchCursor::skip_older_than(base::Nanos uptime) {
  sample_ = sampler_.last_before(uptime);
  while (const size_t count = read_cycles(cycle_, records_)) {
    for (const CycleRecord& record : std::span(records_).first(count)) {
      if (record.start >= uptime) return;
      cycle_ = record.number;
    }
  }
}

bool WatchCursor::next(v1::WatchResponse& batch) {
  batch.Clear();
  if (!std::exchange(introduced_, true)) *batch.mutable_process() = sampler_.process();

  const size_t cycles = read_cycles(cycle_, records_);
  if (cycles > 0 && expects_every_cycle_ && records_[0].number != cycle_ + 1) {
    batch.mutable_gap()->set_first_cycle(cycle_ + 1);
    batch.mutable_gap()->set_last_cycle(records_[0].number - 1);
  }
  expects_every_cycle_ = true;
  batch.set_after_cycle(cycle_);
  for (const CycleRecord& record : std::span(records_).first(cycles)) {
    *batch.add_cycles() = proto::to_message(record);
    cycle_ = record.number;
  }

  sampler_.read(sample_, kBatch, *batch.mutable_samples());
  const size_t samples = batch.samples_size();
  if (samples > 0) sample_ = batch.samples().rbegin()->number();

  const bool was_behind = std::exchange(behind_, cycles == kBatch || samples == kBatch);
  batch.set_behind(behind_);
  return was_behind || batch.has_process() || cycles > 0 || samples > 0;
}

}  // namespace tern::agent
