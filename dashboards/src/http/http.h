// The dashboard's HTTP server, over libevent. All of it runs on the thread that calls run().
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct bufferevent;
struct evconnlistener;
struct event;
struct event_base;
struct evhttp;
struct evhttp_request;

#include "tern/support/doorman.h"
#include "tern/support/file.h"

namespace tern::dashboards {

class Access;

enum class Status : uint16_t {
  ok = 200,
  found = 302,
  bad_request = 400,
  unauthorized = 401,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  gone = 410,
  internal_error = 500,
  not_implemented = 501,
  unavailable = 503,
};

// What a request's token makes it. Each may do all that the one before may.
enum class Role : uint8_t { stranger, reader, controller };
enum class Method : uint8_t { get, post };  // GET stands for HEAD too.

// Must be answered once: by reply(), by fail() or by an EventStream.
class Request {
 public:
  explicit Request(evhttp_request* request, Role role = Role::stranger) : request_(request), role_(role) {}

  Role role() const { return role_; }

  // Each is empty if it is absent.
  std::string header(const char* name) const;
  std::string parameter(const char* name) const;
  // The NAME of a path that begins /t/NAME/, and the path without that.
  std::string mount() const;
  std::string path() const;
  bool wants_body() const;

  void add_header(const char* name, const std::string& value) const;
  void reply(const char* content_type, std::string_view body, Status status = Status::ok) const;
  void fail(Status status, const std::string& reason) const;
  // To `directory`/ beside the request's path, with the same query. It is relative, so a proxy's prefix stays.
  void redirect_into(const std::string& directory) const;

  // For an answer that takes long: lifts the time limit on a client that is silent.
  void keep_waiting() const;
  bool is_abandoned() const;

 private:
  friend class EventStream;
  std::pair<std::string, std::string> split_path() const;

  evhttp_request* request_;
  Role role_;
};

// A reply of server-sent events, which ends with this object.
class EventStream {
 public:
  static constexpr const char* kContentType = "text/event-stream";

  explicit EventStream(const Request& request);
  EventStream(const EventStream&) = delete;
  EventStream& operator=(const EventStream&) = delete;
  ~EventStream();

  bool closed() const;
  // Whether all that was sent has left. Sending only then bounds what a stalled reader costs.
  bool drained() const;
  void send(std::string_view line) const;

 private:
  evhttp_request* request_;
};

class HttpServer {
 public:
  using Handler = std::function<void(const Request&)>;

  // `access` judges every request before its route sees it.
  HttpServer(support::Fd bound_socket, const Access& access);

  // "/a/*" stands for whatever in /a/ has no route of its own.
  void route(const std::string& path, Handler handler, Role least = Role::reader, Method method = Method::get);
  void every(std::chrono::microseconds period, std::function<void()> task);
  void when_readable(int fd, std::function<void()> task);

  // Serves until SIGINT or SIGTERM.
  void run();

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  struct Route {
    Handler handler;
    Role least;
    Method method;
  };
  struct Task {
    std::function<void()> run;
    Owned<event> trigger;
  };

  event* add_task(int source, short events, std::function<void()> run);
  bufferevent* greet();
  void admit_arrivals();
  void dispatch(evhttp_request* raw);

  const Access& access_;
  Owned<event_base> loop_;
  Owned<evhttp> http_;
  std::map<std::string, Route> routes_;
  std::list<Task> tasks_;

  support::Doorman doorman_;
  evconnlistener* listener_ = nullptr;
  event* admission_ = nullptr;
  std::vector<Owned<bufferevent>> arrivals_;
};

}  // namespace tern::dashboards
