#include "profile/trace_writer.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

#include "tern/base/internal/arch.h"

namespace tern::agent {
namespace {

constexpr uint8_t kBatch = 1, kStacks = 2, kStack = 3, kStrings = 4, kString = 5, kFrequency = 8, kSync = 50,
                  kClockSnapshot = 51, kEndOfGeneration = 52;
constexpr int64_t kNoThread = -1;
constexpr size_t kFullBatch = 60'000;  // The format's limit of 64 KiB, less room for any one entry.
constexpr size_t kLongestString = 1024;
constexpr size_t kMostFrames = 128;

// A type is a number below 128, so it too is one byte.
void put(std::string& out, std::initializer_list<uint64_t> numbers) {
  std::array<uint8_t, 10> bytes;
  for (const uint64_t number : numbers) {
    out.append(bytes.data(), google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes.data()));
  }
}

}  // namespace

TraceWriter::TraceWriter(base::Nanos began) : file_("go 1.26 trace\0\0\0", 16), time_(began) {
  const auto wall = static_cast<uint64_t>(base::unix_time() - (base::now() - began));
  Batch sync{.payload = {}, .base_time = began};
  put(sync.payload, {kSync, kFrequency, base::kSecond, kClockSnapshot, 0, static_cast<uint64_t>(began),
                     wall / base::kSecond, wall % base::kSecond});
  flush(kNoThread, sync);
  strings_.base_time = stacks_.base_time = began;
}

void TraceWriter::flush(int64_t thread, Batch& batch) {
  if (batch.payload.empty()) return;
  put(file_, {kBatch, 1, static_cast<uint64_t>(thread), static_cast<uint64_t>(batch.base_time), batch.payload.size()});
  file_ += batch.payload;
  batch.payload.clear();
}

void TraceWriter::write(int thread, GoEvent event, std::initializer_list<uint64_t> arguments) {
  Batch& batch = threads_[thread];
  ++time_;
  if (batch.payload.empty()) batch.base_time = batch.last_time = time_;
  put(batch.payload, {static_cast<uint64_t>(event), static_cast<uint64_t>(time_ - batch.last_time)});
  put(batch.payload, arguments);
  batch.last_time = time_;
  if (batch.payload.size() > kFullBatch) flush(thread, batch);
}

void TraceWriter::add_entry(Batch& table, uint8_t heading, const std::string& entry) {
  if (table.payload.empty()) put(table.payload, {heading});
  table.payload += entry;
  if (table.payload.size() > kFullBatch) flush(kNoThread, table);
}

uint64_t TraceWriter::string(std::string_view text) {
  text = text.substr(0, kLongestString);
  const auto [known, is_new] = string_ids_.try_emplace(std::string(text), string_ids_.size() + 1);
  if (is_new) {
    std::string entry;
    put(entry, {kString, known->second, text.size()});
    add_entry(strings_, kStrings, entry.append(text));
  }
  return known->second;
}

uint64_t TraceWriter::stack(const base::StackRecord* record) { return record != nullptr ? named_stack(record, {}) : 0; }

uint64_t TraceWriter::named_stack(const base::StackRecord* record, std::string_view name) {
  const uint64_t name_id = name.empty() ? 0 : string(name);
  const auto [known, is_new] = stack_ids_.try_emplace({record, name_id}, stack_ids_.size() + 1);
  if (!is_new) return known->second;

  std::vector<const Frame*> frames;
  if (record != nullptr) frames = symbols_.frames(record->frames(), Hide::runtime);
  frames.resize(std::min(frames.size(), kMostFrames - 1));
  std::string entry;
  put(entry, {kStack, known->second, frames.size() + (name.empty() ? 0 : 1)});
  // The reader keeps one frame for each address, so inlined functions and names get addresses that code cannot have.
  for (const Frame* frame : frames) {
    put(entry, {frame->address | frame->depth << base::kAddressBits, string(frame->name), string(frame->file),
                static_cast<uint64_t>(frame->line)});
  }
  if (!name.empty()) put(entry, {uint64_t{1} << 62 | name_id, name_id, string(""), 0});
  add_entry(stacks_, kStacks, entry);
  return known->second;
}

std::string TraceWriter::finish() && {
  for (auto& [thread, batch] : threads_) flush(thread, batch);
  flush(kNoThread, stacks_);
  flush(kNoThread, strings_);
  put(file_, {kEndOfGeneration});
  return std::move(file_);
}

}  // namespace tern::agent
