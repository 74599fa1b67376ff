#include "gateway/log.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <mutex>

namespace gateway {

void log_line(std::initializer_list<std::string_view> pieces) {
  const time_t now = std::time(nullptr);
  std::tm parts{};
  char time[32];
  std::string line(time, std::strftime(time, sizeof time, "%FT%TZ ", gmtime_r(&now, &parts)));
  line.append(request_id->empty() ? "-" : *request_id).append(" ");
  for (const std::string_view piece : pieces) line += piece;
  std::ranges::replace_if(line, [](char c) { return c < ' ' || c > '~'; }, '?');
  line += '\n';

  // If stderr is slow, goroutines wait here, where they take no thread.
  static tern::Mutex mutex;
  const std::lock_guard lock(mutex);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace gateway
