#include "watch.h"

#include <utility>

#include "tern/agent/wire.h"

namespace tern::agent {

WatchCursor::WatchCursor(const Sampler& sampler, const v1::WatchRequest& request)
    : sampler_(sampler), expects_every_cycle_(!request.instance().empty()) {
  if (request.instance() == sampler.process().instance()) {
    cycle_ = request.after_cycle();
    sample_ = request.after_sample();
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
  for (const CycleRecord& record : std::span(records_).first(cycles)) {
    *batch.add_cycles() = to_message(record);
    cycle_ = record.number;
  }

  sampler_.read(sample_, kBatch, *batch.mutable_samples());
  const size_t samples = batch.samples_size();
  if (samples > 0) sample_ = batch.samples().rbegin()->number();

  behind_ = cycles == kBatch || samples == kBatch;
  return batch.has_process() || cycles > 0 || samples > 0;
}

}  // namespace tern::agent
