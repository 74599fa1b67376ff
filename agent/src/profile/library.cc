// tern/profile.h.
#include <atomic>
#include <future>

#include "malloc_link.h"
#include "profile/profiler.h"
#include "resources.h"
#include "tern/profile.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/internal/profiling.h"
#include "tern/support/error.h"
#include "tern/support/file.h"

namespace tern {
namespace {

// Waits as blocking() does, and turns a failure into a result.
template <typename Call>
auto attempt(Call call) -> Result<decltype(call())> {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      blocking(call);
      return {};
    } else {
      return blocking(call);
    }
  } catch (const std::exception& error) {
    return support::Error::from(error).code();
  }
}

Result<void> save(const Result<std::string>& data, const std::string& path) {
  if (!data) return data.error();
  return attempt([&] { support::write_file(path, *data); });
}

}  // namespace

// The profile is taken on a thread of its own: a goroutine could not list itself, and its stack is small.
class Recording::Job {
 public:
  explicit Job(agent::ProfileOrder order) : order_(order) {
    agent::start_thread("tern-profile", main, this);
    started_.get_future().wait();
    if (!is_recording_) early_ = file_.get();  // Throws what went wrong.
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  ~Job() {
    if (!file_.valid()) return;
    abandoned_ = true;
    stop_.set_value();
    blocking([this] { file_.wait(); });
  }

  std::string finish() {
    if (!file_.valid()) return std::move(early_);
    stop_.set_value();
    return file_.get();
  }

 private:
  static void main(void* argument) {
    Job& job = *static_cast<Job*>(argument);
    std::promise<std::string> file = std::move(job.done_);  // Keeping it lets the owner destroy the job.
    const std::future<void> stop = job.stop_.get_future();
    const auto rest = [&](base::Nanos at_most) {
      if (!job.is_recording_.exchange(true)) job.started_.set_value();
      const bool goes_on = stop.wait_for(std::chrono::nanoseconds(at_most)) == std::future_status::timeout;
      if (job.abandoned_) throw support::Error("the recording was abandoned");
      return goes_on;
    };
    std::string data;
    std::exception_ptr failure;
    try {
      data = agent::run_profiler(job.order_, rest).data;
    } catch (...) {
      failure = std::current_exception();
    }
    if (!job.is_recording_) job.started_.set_value();
    failure ? file.set_exception(std::move(failure)) : file.set_value(std::move(data));
  }

  const agent::ProfileOrder order_;
  std::promise<void> started_;
  std::promise<void> stop_;
  std::promise<std::string> done_;
  std::future<std::string> file_ = done_.get_future();
  std::atomic<bool> is_recording_ = false;
  std::atomic<bool> abandoned_ = false;
  std::string early_;  // Of a profile that takes no time.
};

Result<Recording> Recording::start(ProfileKind kind) { return start(kind, true); }

Result<Recording> Recording::start(ProfileKind kind, bool timed) {
  return attempt([&] {
    Recording recording;
    recording.job_ = std::make_shared<Job>(agent::ProfileOrder{.kind = kind, .timed = timed});
    return recording;
  });
}

Result<std::string> Recording::finish() {
  return attempt([this] {
    if (!job_) throw support::Error("the recording has finished already; start another");
    return std::exchange(job_, nullptr)->finish();
  });
}

Result<void> Recording::finish(const std::string& path) { return save(finish(), path); }

Result<std::string> take_profile(ProfileKind kind, Duration length) {
  auto recording = Recording::start(kind, length.nanos() > 0);
  if (!recording) return recording.error();
  sleep(length);
  return recording->finish();
}

Result<void> write_profile(ProfileKind kind, const std::string& path, Duration length) {
  if (const auto writable = attempt([&] { support::check_writable(path); }); !writable) return writable;
  return save(take_profile(kind, length), path);
}

size_t set_mem_profile_rate(size_t bytes) { return agent::set_sampling(bytes); }
int64_t set_block_profile_rate(int64_t nanoseconds) { return sched::block_profile.set_rate(nanoseconds); }
int64_t set_mutex_profile_fraction(int64_t one_in) { return sched::mutex_profile.set_rate(one_in); }

}  // namespace tern
