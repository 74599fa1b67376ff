#include "tern/client/history_source.h"

#include <unistd.h>

#include <filesystem>
#include <optional>
#include <tuple>

#include "tern/analysis/numbers.h"
#include "tern/base/fields.h"
#include "tern/proto/recording.h"
#include "tern/support/error.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"

namespace tern::client {
namespace {

namespace fs = std::filesystem;
using analysis::real;

std::string choose_recording(const std::string& directory) {
  std::error_code error;
  std::optional<std::tuple<bool, fs::file_time_type, std::string>> best;
  size_t count = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    const auto state = proto::recording_state(entry.path());
    if (!state) continue;
    ++count;
    std::error_code ignored;
    best = std::max(best, decltype(best)({state == v1::History::DIED, entry.last_write_time(ignored), entry.path()}));
  }
  if (error)
    throw support::Error::from_errno(error.value(), "cannot list " + directory, "run as the service's user or root");
  if (!best)
    throw support::Error(directory + " holds no recording that this user can read; check the service's TERN_RECORD");
  const auto& [died, time, path] = *best;
  if (count > 1) {
    support::notify(
        support::format("reading %s, of %zu recordings the latest%s", path.c_str(), count, died ? " that died" : ""));
  }
  return path;
}

template <typename List, typename Time>
void drop_before(double start, List& list, Time time) {
  list.erase(list.begin(), std::find_if(list.begin(), list.end(),
                                        [&](const auto& entry) { return real(std::invoke(time, entry)) >= start; }));
}

}  // namespace

bool names_a_file(const std::string& source) {
  std::error_code ignored;
  if (base::to_integer<int64_t>(support::trim(source))) return false;
  const fs::file_status status = fs::status(source, ignored);
  if (source.find_first_of(":/") == std::string::npos) {
    // A service's name is often that of its program's file too.
    const bool may_be_name = !fs::exists(status) || (fs::is_regular_file(status) && access(source.c_str(), X_OK) == 0);
    if (may_be_name && !LocalProcess::services_named(support::trim(source)).empty()) return false;
    if (!fs::exists(status))
      throw support::Error('"' + source + "\" is neither a file nor a service that `tern ps` shows");
  }
  // A path that is missing is taken for a mistyped file, unless it is spelled like an address.
  return fs::exists(status) ? !fs::is_socket(status)
                            : source.find(':') == std::string::npos && !source.ends_with(".sock");
}

v1::History read_recording(const std::string& path, std::chrono::nanoseconds max_age) {
  std::error_code ignored;
  v1::History history = proto::read_recording_file(fs::is_directory(path, ignored) ? choose_recording(path) : path);
  if (max_age.count() > 0) {
    const double start = real(history.samples().rbegin()->uptime_ns()) - real(max_age.count());
    drop_before(start, *history.mutable_samples(), &v1::Sample::uptime_ns);
    drop_before(start, *history.mutable_cycles(), &v1::Cycle::start_ns);
  }
  return history;
}

v1::History fetch_history(const Client& client, std::chrono::nanoseconds max_age, const std::stop_token& stop) {
  // This has a time limit, and explains a target that is not there.
  const v1::StatsResponse now = client.stats(stop, /*fresh_ledger=*/false, /*survival=*/true);
  v1::History history;
  v1::WatchRequest request;
  request.set_max_age_ns(max_age.count());
  std::stop_source done;
  const std::stop_callback cancel(stop, [&] { done.request_stop(); });
  const Failure failure = client.watch(request, done.get_token(), [&](const v1::WatchResponse& batch) {
    if (batch.has_process()) *history.mutable_process() = batch.process();
    history.mutable_cycles()->MergeFrom(batch.cycles());
    history.mutable_samples()->MergeFrom(batch.samples());
    if (!batch.behind()) done.request_stop();
  });
  if (!done.stop_requested() || !history.has_process())
    throw support::Error(failure.message, std::errc::host_unreachable);
  const bool is_newer = history.samples().empty() || now.sample().uptime_ns() > history.samples().rbegin()->uptime_ns();
  if (now.process().instance() != history.process().instance()) return history;
  if (is_newer) *history.add_samples() = now.sample();
  if (now.has_survival()) *history.mutable_survival() = now.survival();
  return history;
}

v1::History load_history(const std::string& source, std::chrono::nanoseconds max_age) {
  return names_a_file(source) ? read_recording(source, max_age) : fetch_history(Client(Target(source)), max_age);
}

}  // namespace tern::client
