// A multi handle, and the transfers in it.
//
// It has no goroutine of its own. Every caller waits for its sockets and its timer, and the one that is woken runs
// curl for all. So a transfer that is alone in a loop has its callbacks run on its own goroutine.
#pragma once

#include <curl/curl.h>

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <system_error>
#include <vector>

#include "tern/sched/context.h"
#include "tern/sched/sync.h"
#include "tern/sched/timer.h"
#include "watcher.h"

namespace tern::curl {

enum class Sharing : bool { alone, shared };

// How many transfers a loop takes at once. curl walks a multi handle's connections for each transfer that starts or
// ends, which argues for few. Each multi handle takes 40 KB and two descriptors, which argues for many.
constexpr int seats_in(Sharing sharing) { return sharing == Sharing::shared ? 32 : 1; }

class Loop {
 public:
  // Throws std::bad_alloc if curl cannot make a multi handle.
  explicit Loop(Sharing sharing);
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Runs a transfer to its end. If it is alone, this throws what a callback threw.
  std::error_code run(CURL* easy, const Context& context);

  // Then every transfer fails at once.
  bool is_broken() const { return is_broken_.load(std::memory_order_relaxed); }

 private:
  struct Transfer {
    CURL* easy;
    Chan<Unit> ended{1};
    std::optional<std::error_code> outcome{};
  };

  static int on_socket(CURL* easy, curl_socket_t fd, int what, void* loop, void* unused);
  static int on_timer(CURLM* multi, long milliseconds, void* loop);

  // All of these need the mutex.
  template <typename Step>
  void drive(Step step);
  void start(Transfer& transfer);
  void size_buffers(CURL* easy) const;
  void note_reply_size(CURL* easy);
  void act_on_sockets();
  void act_on_timer();
  void act(curl_socket_t fd, int events);
  void check(CURLMcode code);
  void end_finished_transfers();
  void end(Transfer& transfer, std::error_code outcome);
  void set_timer();
  void break_down();
  void evict(CURL* easy);

  const Sharing sharing_;
  std::unique_ptr<Loop*> self_ = std::make_unique<Loop*>(this);  // What curl's callbacks get.
  Sockets sockets_;
  Timer timer_;
  std::atomic<bool> is_broken_{false};

  Mutex mutex_;
  CURLM* multi_;  // Null if curl would not let go of a transfer.
  std::vector<Transfer*> transfers_;
  std::vector<Sockets::Ready> ready_;
  Time curl_due_ = Time::max();
  Time progress_due_ = Time::max();
  Time timer_due_ = Time::max();
  size_t recent_reply_size_ = 0;  // A maximum that fades.
  std::error_code fault_;
  std::exception_ptr thrown_;
};

}  // namespace tern::curl
