#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <string>
#include <thread>

#include "http/http.h"
#include "tern/support/file.h"

namespace tern::dashboards {

// Answers the requests that need a call to an agent, each on a thread, so that the server never waits.
class Errands {
 public:
  struct Reply {
    const char* content_type;
    std::string body;
    std::string file_name{};  // If it is a download.
  };
  // Its token stops it when the client leaves. The kind of an support::Error that it throws chooses the status.
  using Work = std::function<Reply(const std::stop_token&)>;

  explicit Errands(HttpServer& server);

  void run(const Request& request, Work work);

 private:
  struct Errand {
    explicit Errand(const Request& asked) : request(asked) {}

    Request request;
    Status status = Status::ok;
    Reply reply{};
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  void deliver();

  support::Fd finished_;  // An eventfd.
  std::list<Errand> errands_;
};

}  // namespace tern::dashboards
