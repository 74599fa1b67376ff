#include "tern/agent.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <optional>

#include "process.h"
#include "recorder.h"
#include "sampler.h"
#include "server.h"
#include "settings.h"
#include "tern/agent/error.h"
#include "tern/agent/text.h"
#include "tern/base/fatal.h"
#include "tern/base/os.h"
#include "tern/sched/goroutine.h"
#include "unix_listener.h"

namespace tern::agent {
namespace {

Address configured_address(const std::string& setting) {
  if (setting.empty() || lower_case(setting) == "on" || setting == "1") {
    prepare_socket_directory(default_socket_directory(geteuid()));
    return Address::parse(default_socket_path(geteuid(), getpid()));
  }
  try {
    return Address::parse(setting);
  } catch (const Error& error) {
    throw Error("TERN_AGENT must be on, unix:PATH, HOST:PORT or off; " + std::string(error.what()));
  }
}

bool control_is_on() {
  const std::string value = lower_case(environment("TERN_CONTROL"));
  if (value == "1" || value == "on" || value == "true") return true;
  if (value.empty() || value == "0" || value == "off" || value == "false") return false;
  throw Error("TERN_CONTROL must be 1 or 0, not \"" + value + '"');
}

ServerSettings checked_settings(const Address& address) {
  if (address.is_unix()) return {.address = address, .token = {}, .tls = {}, .control = true};
  ServerSettings settings{.address = address,
                          .token = token_from_environment(),
                          .tls = TlsFiles::from_environment(),
                          .control = control_is_on()};
  std::string mend;
  if (settings.token.empty()) mend = "a token (set TERN_TOKEN or TERN_TOKEN_FILE)";
  if (settings.tls.key.empty() && (!address.is_loopback() || !settings.tls.authority.empty())) {
    mend += mend.empty() ? "TLS " : " and TLS ";
    mend += address.is_loopback() ? "to honour TERN_TLS_CA" : "beyond loopback";
    mend += " (set TERN_TLS_CERT and TERN_TLS_KEY)";
  }
  if (!mend.empty()) throw Error("TERN_AGENT=" + address.text() + " needs " + mend, std::errc::permission_denied);
  return settings;
}

}  // namespace

// The one thread that starts, feeds and stops the server. The host's signals are blocked on it, and so on every thread
// that gRPC starts from it; and gRPC's deep calls stay off the caller's stack, which may be a goroutine's.
class Thread {
 public:
  explicit Thread(ServerSettings settings) : settings_(std::move(settings)), stop_(eventfd(0, EFD_CLOEXEC)) {
    constexpr size_t kStackSize = size_t{2} << 20;
    std::future<std::string> address = started_.get_future();
    const int error = stop_ ? base::start_runtime_thread(kAgentThreadName, main, this, kStackSize) : errno;
    if (error != 0) throw Error::from_errno(error, "cannot start a thread", "raise the process's limits");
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

  // Throws only before it keeps the promise.
  void serve(std::promise<std::string>& started) const {
    std::optional<UnixListener> listener;
    if (settings_.address.is_unix()) listener.emplace(settings_.address.path);
    Sampler sampler(is_preloaded);
    Settings tunables;
    const std::unique_ptr<Server> server = [&] {
      const AgentExpense expense(AgentExpense::From::malloc);
      return Server::start(settings_, sampler, tunables);
    }();
    const AddressLink link(server->address());
    const std::unique_ptr<Recorder> recorder = Recorder::start(server->address(), sampler);
    started.set_value(server->address().text());

    const int listening = listener ? listener->fd() : -1;
    std::array<pollfd, 2> waits{{{stop_.get(), POLLIN, 0}, {listening, POLLIN, 0}}};
    auto& [stop, connections] = waits;
    base::Nanos next_sample = base::now() + base::kSecond;
    while (stop.revents == 0) {
      const base::Nanos next_record = recorder ? std::min(recorder->next_due(), next_sample) : base::kForever;
      const base::Nanos due = std::min({next_sample, next_record, tunables.next_revert()});
      const base::Nanos wait = std::max<base::Nanos>(due - base::now(), 0);
      poll(waits.data(), waits.size(), static_cast<int>(wait / base::kMillisecond) + 1);
      try {
        tunables.revert_due();
        if (listener && connections.revents != 0) {
          if (Fd connection = listener->accept()) {
            server->adopt(std::move(connection));
          } else if (errno != EAGAIN) {
            connections.fd = -1;  // Out of descriptors, say: rest until the next sample rather than spin.
          }
        }
        const base::Nanos time = base::now();
        if (const base::Nanos late = time - next_sample; late >= 0) {
          next_sample += (late / base::kSecond + 1) * base::kSecond;
          connections.fd = listening;
          sampler.take_sample();
        }
        if (recorder && time >= next_record) recorder->record();
      } catch (const std::bad_alloc&) {
        continue;  // A lost sample is better than a lost host.
      }
    }
  }

  const ServerSettings settings_;
  const pid_t owner_ = getpid();
  const Fd stop_;
  std::promise<std::string> started_;
  std::promise<void> stopped_;
  std::future<void> has_stopped_ = stopped_.get_future();
  std::string address_;
};

}  // namespace tern::agent

namespace tern {

std::string Agent::address() const { return thread_ ? thread_->address() : ""; }

void Agent::Stop::operator()(agent::Thread* thread) const {
  blocking([thread] { delete thread; });
}

Result<Agent> start_agent() {
  const auto refuse = [](const agent::Error& error) {
    base::print("tern: the agent is not running: %s\n", agent::printable(error.what()).c_str());
    return error.code();
  };
  try {
    const std::string setting = agent::environment("TERN_AGENT");
    Agent started;
    if (agent::lower_case(setting) != "off") {
      blocking([&] {
        started.thread_.reset(new agent::Thread(agent::checked_settings(agent::configured_address(setting))));
      });
    }
    return started;
  } catch (const agent::Error& error) {
    return refuse(error);
  } catch (const std::exception& error) {
    return refuse(agent::Error(error.what(), std::errc::io_error));
  }
}

}  // namespace tern
