// For curl_multi_socket_all, which alone gives a paused transfer a turn and then reports its sockets.
#define CURL_DISABLE_DEPRECATION

#include "loop.h"

#include <sys/epoll.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>
#include <utility>

#include "tern/curl.h"
#include "tern/sched/select.h"

namespace tern::curl {
namespace {

// As in curl_easy_perform. Programs count on the progress callback to abort or resume a transfer that stands still.
constexpr std::chrono::seconds kProgressInterval(1);

// A transfer can leave several behind, through redirects. curl's own limit would shrink whenever transfers leave.
constexpr long kSpareConnections = 4;

std::error_code error_of(CURLMcode code) {
  switch (code) {
    case CURLM_OUT_OF_MEMORY:
      return error(CURLE_OUT_OF_MEMORY);
    case CURLM_BAD_EASY_HANDLE:
      return error(CURLE_BAD_FUNCTION_ARGUMENT);
    case CURLM_ADDED_ALREADY:
      return std::make_error_code(std::errc::operation_in_progress);
    default:
      return error(CURLE_FAILED_INIT);
  }
}

int to_curl(uint32_t events) {
  // Zero has curl look for itself. It then reads what is left, and names the error.
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) return 0;
  return ((events & EPOLLIN) != 0 ? CURL_CSELECT_IN : 0) | ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0);
}

// An exception leaves curl believing that the callback still runs, and then it refuses every call on the multi handle.
// Pausing is allowed inside a callback. It makes curl call one of ours, whose return ends that belief.
void leave_callback(CURL* easy) {
  curl_easy_pause(easy, CURLPAUSE_RECV);
  curl_easy_pause(easy, CURLPAUSE_ALL);
}

}  // namespace

Loop::Loop(Sharing sharing) : sharing_(sharing), timer_(std::chrono::hours::max()), multi_(curl_multi_init()) {
  if (multi_ == nullptr) throw std::bad_alloc();
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, self_.get());
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, self_.get());
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, seats_in(sharing) + kSpareConnections);
}

Loop::~Loop() { curl_multi_cleanup(multi_); }

// A failure is noted and not returned, because curl would then drop its transfers in a state that cannot be undone.
int Loop::on_socket(CURL* /*easy*/, curl_socket_t fd, int what, void* loop, void* /*unused*/) {
  Loop* const self = *static_cast<Loop**>(loop);
  if (self == nullptr) return 0;
  if (what == CURL_POLL_REMOVE || what == CURL_POLL_NONE) {
    self->sockets_.forget(fd);
    return 0;
  }
  const uint32_t events = (what != CURL_POLL_OUT ? EPOLLIN : 0U) | (what != CURL_POLL_IN ? EPOLLOUT : 0U);
  if (const std::error_code failure = self->sockets_.watch(fd, events)) self->fault_ = failure;
  return 0;
}

int Loop::on_timer(CURLM* /*multi*/, long milliseconds, void* loop) {
  constexpr long kLongest = 86'400'000;  // Keeps the sum in range. curl asks again if it is woken early.
  Loop* const self = *static_cast<Loop**>(loop);
  if (self == nullptr) return 0;
  self->curl_due_ =
      milliseconds < 0 ? Time::max() : Clock::now() + std::chrono::milliseconds(std::min(milliseconds, kLongest));
  return 0;
}

template <typename Step>
void Loop::drive(Step step) {
  const Time timers_due = curl_due_;
  try {
    if (!fault_) step();
    if (!fault_) end_finished_transfers();
    if (!fault_ && timers_due != Time::max() && timers_due <= Clock::now()) fault_ = sockets_.rearm_connecting();
  } catch (...) {
    thrown_ = std::current_exception();
    fault_ = error(CURLE_ABORTED_BY_CALLBACK);
  }
  if (fault_) break_down();
  set_timer();
}

std::error_code Loop::run(CURL* easy, const Context& context) {
  Transfer transfer{.easy = easy};
  std::unique_lock lock(mutex_);
  if (fault_) return fault_;
  drive([&] { start(transfer); });
  while (!transfer.outcome) {
    lock.unlock();
    size_t woken_by = 0;
    {
      const Sockets::Waiting waiting;
      woken_by =
          select(on_recv(sockets_.bell()), on_recv(timer_.chan()), on_recv(transfer.ended), on_recv(context.done()));
    }
    lock.lock();
    // The bell and the timer wake one caller, who owes the others a turn even if its own transfer has ended.
    if (woken_by == 0) drive([&] { act_on_sockets(); });
    if (woken_by == 1) drive([&] { act_on_timer(); });
    if (!transfer.outcome && context.err()) drive([&] { end(transfer, context.err()); });
  }
  if (thrown_ && sharing_ == Sharing::alone) std::rethrow_exception(std::exchange(thrown_, nullptr));
  return *transfer.outcome;
}

void Loop::start(Transfer& transfer) {
  transfers_.push_back(&transfer);
  if (const CURLMcode code = curl_multi_add_handle(multi_, transfer.easy); code != CURLM_OK) {
    transfers_.pop_back();
    transfer.outcome = error_of(code);
    return;
  }
  if (sharing_ == Sharing::alone) progress_due_ = Clock::now() + kProgressInterval;
  if (sharing_ == Sharing::shared) size_buffers(transfer.easy);
  curl_due_ = Time::max();
  act(CURL_SOCKET_TIMEOUT, 0);
}

// A transfer holds its buffers while it waits, and at curl's sizes they are most of its memory.
void Loop::size_buffers(CURL* easy) const {
  constexpr size_t kSmallest = 2048;  // Ordinary headers and a short body.
  const size_t size = std::clamp<size_t>(std::bit_ceil(recent_reply_size_), kSmallest, CURL_MAX_WRITE_SIZE);
  curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, static_cast<long>(size));
  curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, long{CURL_MAX_WRITE_SIZE});  // The least that curl takes.
}

void Loop::note_reply_size(CURL* easy) {
  curl_off_t body = 0;
  long headers = 0;
  curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &body);
  curl_easy_getinfo(easy, CURLINFO_HEADER_SIZE, &headers);
  const auto size = static_cast<size_t>(std::min<curl_off_t>(body + headers, 4 * CURL_MAX_WRITE_SIZE));
  recent_reply_size_ = std::max(size, recent_reply_size_ * 7 / 8);
}

void Loop::act_on_sockets() {
  sockets_.take(ready_);
  for (const Sockets::Ready& socket : ready_) act(socket.fd, to_curl(socket.events));
  if (const std::error_code failure = sockets_.rearm(ready_)) fault_ = failure;
}

void Loop::act_on_timer() {
  timer_due_ = Time::max();
  if (const Time now = Clock::now(); now >= progress_due_) {
    progress_due_ = now + kProgressInterval;
    int running = 0;
    check(curl_multi_socket_all(multi_, &running));
  }
  curl_due_ = Time::max();
  act(CURL_SOCKET_TIMEOUT, 0);
}

void Loop::act(curl_socket_t fd, int events) {
  int running = 0;
  check(curl_multi_socket_action(multi_, fd, events, &running));
}

void Loop::check(CURLMcode code) {
  if (code != CURLM_OK) fault_ = error_of(code);
}

void Loop::end_finished_transfers() {
  int left = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_, &left)) {
    const auto found = std::ranges::find(transfers_, message->easy_handle, &Transfer::easy);
    if (message->msg == CURLMSG_DONE && found != transfers_.end()) end(**found, error(message->data.result));
  }
}

void Loop::end(Transfer& transfer, std::error_code outcome) {
  check(curl_multi_remove_handle(multi_, transfer.easy));
  note_reply_size(transfer.easy);
  std::erase(transfers_, &transfer);
  transfer.outcome = outcome;
  transfer.ended.close();
}

void Loop::set_timer() {
  const Time due = transfers_.empty() ? Time::max() : std::min(curl_due_, progress_due_);
  if (due == std::exchange(timer_due_, due)) return;
  due == Time::max() ? timer_.stop() : timer_.reset(due - Clock::now());
}

void Loop::break_down() {
  is_broken_.store(true, std::memory_order_relaxed);
  if (thrown_) std::ranges::for_each(transfers_, leave_callback, &Transfer::easy);
  for (Transfer* transfer : std::exchange(transfers_, {})) {
    evict(transfer->easy);
    transfer->outcome = fault_;
    transfer->ended.close();
  }
}

void Loop::evict(CURL* easy) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      if (curl_multi_remove_handle(multi_, easy) == CURLM_OK) return;
    } catch (...) {
      // These are called even for a transfer that is being removed. The first exception is the one to report.
      curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 1L);
      curl_easy_setopt(easy, CURLOPT_VERBOSE, 0L);
    }
    leave_callback(easy);
  }
  // The handle still points to the multi handle, so that has to stay, and must no longer reach this loop.
  sockets_.hang_up();
  multi_ = nullptr;
  if (self_) *self_.release() = nullptr;
}

}  // namespace tern::curl
