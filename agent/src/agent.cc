#include "tern/agent.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>

#include "malloc_link.h"
#include "recorder.h"
#include "resources.h"
#include "sampler.h"
#include "server.h"
#include "tern/base/fatal.h"
#include "tern/base/internal/os.h"
#include "tern/support/error.h"
#include "tern/support/text.h"
#include "tunables.h"
#include "unix_listener.h"

namespace tern::agent {
namespace {

// While something is short, every round fails.
constexpr base::Nanos kBetweenComplaints = 60 * base::kSecond;

}  // namespace

// The one thread that starts, feeds and stops the server. The host's signals are blocked on it, and so on every thread
// that gRPC starts from it; and gRPC's deep calls stay off the caller's stack, which may be a goroutine's.
class Thread {
 public:
  explicit Thread(ServerSettings settings) : settings_(std::move(settings)), stop_(eventfd(0, EFD_CLOEXEC)) {
    if (!stop_) throw support::Error::from_errno(errno, "cannot open a descriptor");
    std::future<std::string> address = started_.get_future();
    start_thread(support::kAgentThreadName, main, this);
    address_ = address.get();
  }

  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  ~Thread() {
    if (getpid() != owner_) return;  // A forked child has no thread to stop, and the socket is its parent's.
    eventfd_write(stop_.get(), 1);
    has_stopped_.wait();
  }

  const std::string& address() const { return address_; }

 private:
  static void main(void* argument) {
    auto& self = *static_cast<Thread*>(argument);
    // Keeping either promise lets the owner destroy `self`.
    std::promise<std::string> started = std::move(self.started_);
    std::promise<void> stopped = std::move(self.stopped_);
    std::exception_ptr failure;
    try {
      self.serve(started);
    } catch (...) {
      failure = std::current_exception();
    }
    if (failure) started.set_exception(std::move(failure));
    stopped.set_value();
  }

  // It does not allocate.
  static void complain(const std::exception& failure) {
    const bool is_memory = dynamic_cast<const std::bad_alloc*>(&failure) != nullptr;
    base::print("tern: the agent will keep trying: %s%s\n", is_memory ? "out of memory; " : "",
                is_memory ? base::kMemoryLimits : failure.what());
  }

  // Throws only before it keeps the promise.
  [[gnu::noinline]] void serve(std::promise<std::string>& started) const {
    Sampler sampler(is_preloaded, reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1);
    Tunables tunables;
    const std::unique_ptr<Server> server = [&] {
      const AgentExpense expense;
      return Server::start(settings_, sampler, tunables);
    }();
    sampler.take_sample();  // Only now, or what gRPC took to start would look like growth.
    const AddressLink link(server->address());
    const std::unique_ptr<Recorder> recorder = Recorder::start(server->address(), sampler);
    started.set_value(server->address().text());

    std::array<pollfd, 2> waits{{{stop_.get(), POLLIN, 0}, {server->listener(), POLLIN, 0}}};
    auto& [stop, connections] = waits;
    base::Nanos next_complaint = 0;
    base::Nanos next_sample = base::now() + base::kSecond;
    while (stop.revents == 0) {
      const base::Nanos next_record = recorder ? std::min(recorder->next_due(), next_sample) : base::kForever;
      const base::Nanos due = std::min({next_sample, next_record, tunables.next_revert()});
      const base::Nanos wait = std::max<base::Nanos>(due - base::now(), 0);
      poll(waits.data(), waits.size(), static_cast<int>(wait / base::kMillisecond) + 1);
      try {
        tunables.revert_due();
        const base::Nanos time = base::now();
        if (const base::Nanos late = time - next_sample; late >= 0) {
          next_sample += (late / base::kSecond + 1) * base::kSecond;
          connections.fd = server->listener();
          sampler.take_sample();
        }
        if (recorder && time >= next_record) recorder->record();
        if (connections.revents != 0) {
          connections.fd = -1;  // After a failure, rest until the next sample rather than spin.
          server->accept();
          connections.fd = server->listener();
        }
      } catch (const std::exception& failure) {
        if (base::now() < next_complaint) continue;
        next_complaint = base::now() + kBetweenComplaints;
        complain(failure);
      }
    }
  }

  const ServerSettings settings_;
  const pid_t owner_ = getpid();
  const support::Fd stop_;
  std::promise<std::string> started_;
  std::promise<void> stopped_;
  std::future<void> has_stopped_ = stopped_.get_future();
  std::string address_;
};

}  // namespace tern::agent

namespace tern {

std::string Agent::address() const { return thread_ ? thread_->address() : ""; }

void Agent::Stop::operator()(agent::Thread* thread) const { delete thread; }

Result<Agent> start_agent() {
  try {
    Agent started;
    if (auto settings = agent::ServerSettings::from_environment())
      started.thread_.reset(new agent::Thread(*std::move(settings)));
    return started;
  } catch (const std::exception& failure) {
    const auto error = support::Error::from(failure);
    base::print("tern: the agent is not running: %s\n", support::printable(error.what()).c_str());
    return error.code();
  }
}

}  // namespace tern
