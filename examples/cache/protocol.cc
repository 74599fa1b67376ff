#include "cache/protocol.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace cache {
namespace {

constexpr size_t kMaxRequest = 16 << 20;
constexpr size_t kMaxLine = 64 << 10;
constexpr size_t kMaxWords = 64 << 10;
constexpr size_t kSmallestInput = 1 << 10;
constexpr size_t kBatch = 16 << 10;          // Buffers keep this much between requests.
constexpr size_t kFewWords = 1 << 10;        // And this many words.
constexpr size_t kLargestWrite = 256 << 10;  // A reader shows that it is alive by taking this much.

bool is_blank(char c) { return c == ' ' || c == '\t'; }
char unescaped(char c) { return c == 'n' ? '\n' : c == 'r' ? '\r' : c == 't' ? '\t' : c; }

}  // namespace

Words Client::read_request() {
  start_ += std::exchange(parsed_, 0);
  if (input_.size() > kBatch) conn_.set_read_deadline(std::nullopt);
  renew_read_at_ = 0;
  extents_.clear();
  words_.clear();
  if (extents_.capacity() > kFewWords) {
    extents_.shrink_to_fit();
    words_.shrink_to_fit();
    account_for(input_.size(), 0);
  }
  if (received().empty()) receive();

  if (received().starts_with('*')) {
    for (size_t count = read_length('*', kMaxWords); count > 0; --count) {
      const size_t size = read_length('$', kMaxRequest);
      while (received().size() < parsed_ + size + 2) receive();
      if (received().substr(parsed_ + size, 2) != "\r\n") throw ProtocolError("a string is longer than it claims");
      extents_.push_back({static_cast<uint32_t>(parsed_), static_cast<uint32_t>(size)});
      parsed_ += size + 2;
    }
  } else {
    split_inline(read_line());
  }
  if (extents_.size() > kFewWords) account_for(input_.size(), extents_.capacity());
  for (const Extent word : extents_) words_.push_back(received().substr(word.offset, word.size));
  return words_;
}

Client::Extent Client::read_line() {
  size_t end = parsed_;
  while ((end = std::min(received().find('\n', end), received().size())) - parsed_ <= kMaxLine) {
    if (end < received().size()) {
      const size_t start = std::exchange(parsed_, end + 1);
      if (end > start && received()[end - 1] == '\r') --end;
      return {static_cast<uint32_t>(start), static_cast<uint32_t>(end - start)};
    }
    receive();
  }
  throw ProtocolError("a line is longer than 64 KiB");
}

size_t Client::read_length(char marker, size_t limit) {
  const Extent line = read_line();
  const std::string_view text = received().substr(line.offset, line.size);
  if (!text.starts_with(marker)) throw ProtocolError(std::string("expected '") + marker + "'");
  size_t length = 0;
  const auto [end, error] = std::from_chars(text.begin() + 1, text.end(), length);
  if (error != std::errc() || end != text.end() || length > limit) {
    throw ProtocolError(std::string("expected a length from 0 to ") + std::to_string(limit) + " after '" + marker +
                        "'");
  }
  return length;
}

// Words as people type them, with quotes and backslashes. They are decoded in place.
void Client::split_inline(Extent line) {
  char* const text = input_.data() + start_;
  for (uint32_t at = 0; at < line.size; ++at) {
    if (is_blank(text[at])) continue;
    const char quote = text[at] == '"' || text[at] == '\'' ? text[at++] : '\0';
    Extent& word = extents_.emplace_back(Extent{at, 0});
    for (; at < line.size && (quote != '\0' ? text[at] != quote : !is_blank(text[at])); ++at) {
      const bool escaped = quote == '"' && text[at] == '\\' && at + 1 < line.size;
      text[word.offset + word.size++] = escaped ? unescaped(text[++at]) : text[at];
    }
    if (quote != '\0' && at == line.size) throw ProtocolError("a quote is not closed");
  }
}

// The buffer grows with what arrives, never with what a length claims.
void Client::receive() {
  flush();
  const bool was_full = end_ == input_.size();
  if (start_ > 0) std::memmove(input_.data(), input_.data() + start_, end_ - start_);
  end_ -= std::exchange(start_, 0);
  if (end_ == kMaxRequest) throw ProtocolError("the request is larger than 16 MiB");
  if (end_ == input_.size() || (was_full && input_.size() < kBatch)) {
    resize_input(std::max(kSmallestInput, 2 * input_.size()));
  } else if (input_.size() > kBatch && end_ < kBatch && extents_.empty()) {
    resize_input(kBatch);
  }
  // A client that stalls, or sends a byte now and then, must not keep a large buffer for ever.
  if (input_.size() > kBatch && end_ >= renew_read_at_) {
    conn_.set_read_deadline(tern::Clock::now() + timeout_);
    renew_read_at_ = end_ + kBatch;
  }

  const tern::Context& context = end_ == 0 ? shutdown_.draining : shutdown_.aborted;
  const size_t count = conn_.read(std::span(input_).subspan(end_), context).value_or(0);
  if (count == 0) throw Disconnected();
  end_ += count;
  allowance_.note_progress(count);
}

void Client::resize_input(size_t size) {
  account_for(size, 0);
  input_.resize(size);
  input_.shrink_to_fit();
}

void Client::account_for(size_t input, size_t words) {
  if (!allowance_.resize(input + words * (sizeof(Extent) + sizeof(std::string_view)))) {
    throw ProtocolError("too many large requests at once; try again");
  }
}

void Client::line(char marker, std::string_view text) {
  output_.append(1, marker).append(text).append("\r\n");
  if (output_.size() >= kBatch) flush();
}

void Client::bulk(std::optional<std::string_view> text) {
  if (!text) return line('$', "-1");
  line('$', std::to_string(text->size()));
  if (text->size() < kBatch) {
    output_.append(*text);
  } else {
    flush();
    send(*text);
  }
  output_.append("\r\n");
}

void Client::flush() {
  if (!output_.empty()) send(output_);
  output_.clear();
}

// A client that does not read its replies stops only itself, and keeps what they refer to only until the timeout.
void Client::send(std::string_view bytes) {
  while (!bytes.empty()) {
    // Moving the deadline has a cost, so it is set a little too far and most writes leave it alone.
    if (const tern::Time now = tern::Clock::now(); now >= renew_write_at_) {
      renew_write_at_ = now + timeout_ / 16;
      conn_.set_write_deadline(renew_write_at_ + timeout_);
    }
    const tern::Result<size_t> count = conn_.write(bytes.substr(0, kLargestWrite), shutdown_.aborted);
    if (!count) throw Disconnected();
    bytes.remove_prefix(*count);
    allowance_.note_progress(*count);
  }
}

}  // namespace cache
