// Each host has a stack of free seats. A transfer that ends leaves its connection in its loop and its seat on top, so
// the next one finds that connection, and seats that a burst left behind sink to the bottom and go idle.
#include "pool.h"

#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tern::curl {
namespace {

// Below the 60 s and more after which common servers hang up.
constexpr std::chrono::seconds kIdleTime(30);
// A new host displaces an idle loop beyond these, so a crawler's descriptors stay bounded.
constexpr size_t kIdleLoopsOfOtherHosts = 128;

// Only a hint. curl decides which connection a transfer may use.
std::string host_of(CURL* easy, Sharing sharing) {
  const char* text = nullptr;
  curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &text);
  const std::string_view url = text != nullptr ? text : "";
  const size_t scheme_end = url.find("://");
  std::string host(url.substr(0, url.find_first_of("/?#", scheme_end == url.npos ? 0 : scheme_end + 3)));
  host += sharing == Sharing::shared ? '+' : '-';
  return host;
}

class Pool {
 public:
  struct Member;
  using Members = std::list<Member>;
  using Seat = Members::iterator;

  struct Member {
    Member(std::string host_name, Sharing sharing) : host(std::move(host_name)), loop(sharing) {}

    const std::string host;
    Loop loop;
    int users = 0;
    Time idle_since;
  };

  // Never destroyed: transfers may be running at exit.
  static Pool& get() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  // Here and below, loops are made and destroyed outside the lock.
  Seat take(const std::string& host, Sharing sharing) {
    Members closing;
    std::unique_lock lock(mutex_);
    if (!seats_.contains(host)) {
      if (idle_.size() >= kIdleLoopsOfOtherHosts) retire(idle_.begin(), idle_, closing);
      lock.unlock();
      Members fresh;
      fresh.emplace_back(host, sharing);
      lock.lock();
      // Others may have made one meanwhile, and then this one is not needed.
      const bool is_needed = seats_.try_emplace(host, seats_in(sharing), fresh.begin()).second;
      (is_needed ? idle_ : closing).splice((is_needed ? idle_ : closing).end(), fresh);
    }
    const auto free = seats_.find(host);
    const Seat seat = free->second.back();
    free->second.pop_back();
    if (free->second.empty()) seats_.erase(free);
    if (seat->users++ == 0) busy_.splice(busy_.end(), idle_, seat);
    return seat;
  }

  // After a failure there is seldom a connection to keep, so a host that is down holds no descriptors.
  void give_back(Seat seat, bool has_failed) {
    Members closing;
    const std::lock_guard guard(mutex_);
    const bool is_broken = seat->loop.is_broken();
    if (--seat->users == 0 && (has_failed || is_broken)) return retire(seat, busy_, closing);
    if (is_broken) return withdraw_seats(seat);
    seats_[seat->host].push_back(seat);
    if (seat->users != 0) return;
    seat->idle_since = Clock::now();
    idle_.splice(idle_.end(), busy_, seat);
    if (!std::exchange(will_sweep_, true)) sweeper_.reset(kIdleTime);
  }

  void close_idle_since(Time limit) {
    Members closing;
    const std::lock_guard guard(mutex_);
    while (!idle_.empty() && idle_.front().idle_since <= limit) retire(idle_.begin(), idle_, closing);
    will_sweep_ = !idle_.empty();
    will_sweep_ ? sweeper_.reset(idle_.front().idle_since + kIdleTime - Clock::now()) : sweeper_.stop();
  }

 private:
  // The count that this adds keeps the program's curl_global_cleanup from undoing TLS under idle connections.
  Pool() { curl_global_init(CURL_GLOBAL_DEFAULT); }

  void withdraw_seats(Seat member) {
    const auto free = seats_.find(member->host);
    if (free == seats_.end()) return;
    std::erase(free->second, member);
    if (free->second.empty()) seats_.erase(free);
  }

  void retire(Seat member, Members& from, Members& closing) {
    withdraw_seats(member);
    closing.splice(closing.end(), from, member);
  }

  Mutex mutex_;
  Members busy_;
  Members idle_;                                              // The longest idle first.
  std::unordered_map<std::string, std::vector<Seat>> seats_;  // None is empty.
  bool will_sweep_ = false;
  Timer sweeper_{std::chrono::hours::max(), [this] { close_idle_since(Clock::now() - kIdleTime); }};
};

}  // namespace

std::error_code run_in_pool(CURL* easy, Sharing sharing, const Context& context) {
  const Pool::Seat seat = Pool::get().take(host_of(easy, sharing), sharing);
  std::error_code outcome;
  try {
    outcome = seat->loop.run(easy, context);
  } catch (...) {
    Pool::get().give_back(seat, true);
    throw;
  }
  Pool::get().give_back(seat, static_cast<bool>(outcome));
  return outcome;
}

void close_idle_loops() { Pool::get().close_idle_since(Time::max()); }

}  // namespace tern::curl
