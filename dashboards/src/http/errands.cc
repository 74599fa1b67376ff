#include "http/errands.h"

#include <sys/eventfd.h>

#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

constexpr size_t kMaxErrands = 256;

Status status_for(std::errc kind) {
  switch (kind) {
    case std::errc::invalid_argument:
      return Status::bad_request;
    case std::errc::permission_denied:
      return Status::forbidden;
    case std::errc::no_message:
      return Status::not_found;
    case std::errc::identifier_removed:
      return Status::gone;
    case std::errc::not_supported:
      return Status::not_implemented;
    case std::errc::host_unreachable:
      return Status::unavailable;
    default:
      return Status::internal_error;  // As in Go, also while another CPU profile is being taken.
  }
}

}  // namespace

Errands::Errands(HttpServer& server) : finished_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  server.when_readable(finished_.get(), [this] { deliver(); });
  server.every(std::chrono::milliseconds(200), [this] {
    for (Errand& errand : errands_) {
      if (errand.request.is_abandoned()) errand.thread.request_stop();
    }
  });
}

void Errands::run(const Request& request, Work work) {
  if (errands_.size() == kMaxErrands) {
    return request.fail(Status::unavailable, "This server is waiting for its limit of " + std::to_string(kMaxErrands) +
                                                 " answers from agents.");
  }
  std::list<Errand> fresh;  // Kept apart until its thread has started, which may throw.
  Errand& errand = fresh.emplace_back(request);
  errand.thread = std::jthread([this, &errand, work = std::move(work)](const std::stop_token& stop) {
    try {
      errand.reply = work(stop);
    } catch (const std::exception& failure) {
      const auto error = support::Error::from(failure);
      errand.status = status_for(error.kind());
      errand.reply.body = support::printable(error.what());
    }
    errand.done = true;
    eventfd_write(finished_.get(), 1);
  });
  request.keep_waiting();
  errands_.splice(errands_.end(), fresh);
}

void Errands::deliver() {
  eventfd_t count = 0;
  eventfd_read(finished_.get(), &count);
  errands_.remove_if([](const Errand& errand) {
    if (!errand.done) return false;
    const Reply& reply = errand.reply;
    if (!reply.file_name.empty()) {
      errand.request.add_header("Content-Disposition", "attachment; filename=\"" + reply.file_name + '"');
    }
    errand.status == Status::ok ? errand.request.reply(reply.content_type, reply.body)
                                : errand.request.fail(errand.status, reply.body);
    return true;
  });
}

}  // namespace tern::dashboards
