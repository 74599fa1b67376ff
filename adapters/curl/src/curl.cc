#include "tern/curl.h"

#include <cstdio>
#include <new>

#include "pool.h"

namespace tern::curl {
namespace {

class Category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "curl"; }
  std::string message(int code) const override { return curl_easy_strerror(static_cast<CURLcode>(code)); }
  std::error_condition default_error_condition(int code) const noexcept override {
    if (code == CURLE_OPERATION_TIMEDOUT) return std::errc::timed_out;
    return {code, *this};
  }
};

std::error_code transfer(CURL* easy, Sharing sharing, const Context& context) {
  if (easy == nullptr) return error(CURLE_BAD_FUNCTION_ARGUMENT);
  if (const std::error_code cancelled = context.err()) return cancelled;
  // Or curl would change the action for SIGPIPE around each step, racing with other threads.
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
  // Or ending a transfer would wait for a name lookup that hangs.
  curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
  const std::error_code outcome = run_in_pool(easy, sharing, context);
  // A callback that waits on the same context sees the cancellation first, and curl reports only that it failed.
  return outcome && context.err() ? context.err() : outcome;
}

// The write callback of a handle, while it lives.
class Collector {
 public:
  Collector(CURL* easy, size_t limit) : easy_(easy), limit_(limit) {
    curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, append);
    curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
  }
  ~Collector() {
    curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, static_cast<curl_write_callback>(nullptr));
    curl_easy_setopt(easy_, CURLOPT_WRITEDATA, stdout);
    // curl's defaults, in place of what the loop chose.
    curl_easy_setopt(easy_, CURLOPT_BUFFERSIZE, long{CURL_MAX_WRITE_SIZE});
    curl_easy_setopt(easy_, CURLOPT_UPLOAD_BUFFERSIZE, 64L << 10);
  }
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  std::string body;
  CURLcode failure = CURLE_OK;

 private:
  static size_t append(char* data, size_t /*one*/, size_t size, void* collector) {
    Collector& self = *static_cast<Collector*>(collector);
    if (size > self.limit_ - self.body.size()) {
      self.failure = CURLE_FILESIZE_EXCEEDED;
      return 0;
    }
    try {
      self.body.append(data, size);
    } catch (const std::bad_alloc&) {
      self.failure = CURLE_OUT_OF_MEMORY;
      return 0;
    }
    return size;
  }

  CURL* easy_;
  size_t limit_;
};

}  // namespace

std::error_code error(CURLcode code) {
  static const Category* const category = new Category;
  return code == CURLE_OK ? std::error_code() : std::error_code(code, *category);
}

Result<void> perform(CURL* easy, const Context& context) { return transfer(easy, Sharing::alone, context); }

Result<Response> fetch(CURL* easy, const Context& context, size_t max_body) {
  Collector collector(easy, max_body);
  const std::error_code outcome = transfer(easy, Sharing::shared, context);
  if (collector.failure != CURLE_OK) return error(collector.failure);
  if (outcome) return outcome;
  Response response{.body = std::move(collector.body)};
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response.status);
  return response;
}

void close_idle_connections() { close_idle_loops(); }

}  // namespace tern::curl
