#include "http/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <poll.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "http/access.h"
#include "tern/client/uri.h"
#include "tern/support/error.h"
#include "tern/support/notify.h"

namespace tern::dashboards {
namespace {

constexpr int kMaxRequestBytes = 16 << 10;
constexpr timeval kDoorPoll{.tv_sec = 0, .tv_usec = 20'000};
constexpr timeval kIdleTimeout{.tv_sec = 30, .tv_usec = 0};

void set_header(evhttp_request* request, const char* name, const char* value) {
  evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void set_common_headers(evhttp_request* request, const char* content_type) {
  set_header(request, "Content-Type", content_type);
  set_header(request, "Content-Security-Policy",
             "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
             "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
  set_header(request, "Cross-Origin-Resource-Policy", "same-origin");
  set_header(request, "X-Content-Type-Options", "nosniff");
  set_header(request, "Referrer-Policy", "no-referrer");  // The URL holds the token.
  set_header(request, "Cache-Control", "no-store");
}

bufferevent* channel_of(evhttp_request* request) {
  return evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
}

// Out of descriptors, the listener stays readable, and libevent would spin on it.
void rest_listener(evconnlistener* listener, void* /*http*/) {
  constexpr timeval kRest{.tv_sec = 0, .tv_usec = 200'000};
  evconnlistener_disable(listener);
  const auto resume = [](int, short, void* rested) { evconnlistener_enable(static_cast<evconnlistener*>(rested)); };
  event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener, &kRest);
}

}  // namespace

std::string Request::header(const char* name) const {
  const char* value = evhttp_find_header(evhttp_request_get_input_headers(request_), name);
  return value == nullptr ? "" : value;
}

std::string Request::parameter(const char* name) const {
  const char* query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request_));
  evkeyvalq parameters{};
  if (query == nullptr || evhttp_parse_query_str(query, &parameters) != 0) return "";
  const char* found = evhttp_find_header(&parameters, name);
  std::string value = found == nullptr ? "" : found;
  evhttp_clear_headers(&parameters);
  return value;
}

std::pair<std::string, std::string> Request::split_path() const {
  const char* encoded = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request_));
  size_t size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(evhttp_uridecode(encoded == nullptr ? "" : encoded, 0, &size),
                                                       std::free);
  const std::string whole(decoded.get(), size);
  constexpr std::string_view kMounts = "/t/";
  const size_t end = whole.starts_with(kMounts) ? whole.find('/', kMounts.size() + 1) : std::string::npos;
  if (end == std::string::npos) return {"", whole};
  return {whole.substr(kMounts.size(), end - kMounts.size()), whole.substr(end)};
}

std::string Request::mount() const { return split_path().first; }
std::string Request::path() const { return split_path().second; }

void Request::add_header(const char* name, const std::string& value) const {
  set_header(request_, name, value.c_str());
}

void Request::keep_waiting() const { bufferevent_set_timeouts(channel_of(request_), nullptr, &kIdleTimeout); }

// libevent does not read from a client that it owes an answer, so it may not have noticed.
bool Request::is_abandoned() const {
  if (evhttp_request_get_connection(request_) == nullptr) return true;
  pollfd socket{bufferevent_getfd(channel_of(request_)), POLLRDHUP, 0};
  return poll(&socket, 1, 0) > 0;
}

bool Request::wants_body() const { return evhttp_request_get_command(request_) != EVHTTP_REQ_HEAD; }

void Request::reply(const char* content_type, std::string_view body, Status status) const {
  if (evhttp_request_get_connection(request_) != nullptr) {
    bufferevent_set_timeouts(channel_of(request_), &kIdleTimeout, &kIdleTimeout);
  }
  set_common_headers(request_, content_type);
  if (wants_body()) evbuffer_add(evhttp_request_get_output_buffer(request_), body.data(), body.size());
  evhttp_send_reply(request_, static_cast<int>(status), nullptr, nullptr);
}

void Request::fail(Status status, const std::string& reason) const {
  if (status == Status::unauthorized) set_header(request_, "WWW-Authenticate", "Bearer");
  set_header(request_, "X-Go-Pprof", "1");  // Or `go tool pprof` hides the reason.
  reply("text/plain; charset=utf-8", reason + '\n', status);
}

void Request::redirect_into(const std::string& directory) const {
  const char* query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request_));
  add_header("Location",
             "./" + client::uri_encode(directory) + '/' + (query == nullptr ? "" : '?' + std::string(query)));
  reply("text/plain; charset=utf-8", "", Status::found);
}

EventStream::EventStream(const Request& request) : request_(request.request_) {
  set_common_headers(request_, kContentType);
  set_header(request_, "X-Accel-Buffering", "no");  // Or nginx holds the events back.
  evhttp_send_reply_start(request_, static_cast<int>(Status::ok), nullptr);
  request.keep_waiting();
}

// When a connection breaks, libevent detaches an unfinished request and leaves it for this call to free.
EventStream::~EventStream() { evhttp_send_reply_end(request_); }

bool EventStream::closed() const { return evhttp_request_get_connection(request_) == nullptr; }

bool EventStream::drained() const { return evbuffer_get_length(bufferevent_get_output(channel_of(request_))) == 0; }

void EventStream::send(std::string_view line) const {
  const std::unique_ptr<evbuffer, void (*)(evbuffer*)> chunk(evbuffer_new(), evbuffer_free);
  for (const std::string_view part : {{"data: "}, line, {"\n\n"}}) evbuffer_add(chunk.get(), part.data(), part.size());
  evhttp_send_reply_chunk(request_, chunk.get());
}

HttpServer::HttpServer(support::Fd bound_socket, const Access& access)
    : access_(access), loop_(event_base_new(), event_base_free), http_(evhttp_new(loop_.get()), evhttp_free) {
  if (loop_ && http_) {
    constexpr unsigned kFlags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC;
    listener_ = evconnlistener_new(loop_.get(), nullptr, nullptr, kFlags, SOMAXCONN, bound_socket.get());
  }
  if (listener_ == nullptr)
    throw support::Error::from_errno(errno, "cannot listen", "choose another port with --listen");
  bound_socket.release();
  evhttp_bind_listener(http_.get(), listener_);
  evconnlistener_set_error_cb(listener_, rest_listener);
  admission_ = add_task(-1, 0, [this] { admit_arrivals(); });
  evhttp_set_bevcb(http_.get(), [](event_base*, void* self) { return static_cast<HttpServer*>(self)->greet(); }, this);

  evhttp_set_max_headers_size(http_.get(), kMaxRequestBytes);
  evhttp_set_max_body_size(http_.get(), kMaxRequestBytes);
  evhttp_set_timeout_tv(http_.get(), &kIdleTimeout);
  evhttp_set_gencb(
      http_.get(), [](evhttp_request* request, void* self) { static_cast<HttpServer*>(self)->dispatch(request); },
      this);

  std::signal(SIGPIPE, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM}) {
    event_add(add_task(signal, EV_SIGNAL, [this] { event_base_loopbreak(loop_.get()); }), nullptr);
  }
}

void HttpServer::route(const std::string& path, Handler handler, Role least, Method method) {
  routes_.emplace(path, Route{std::move(handler), least, method});
}

void HttpServer::every(std::chrono::microseconds period, std::function<void()> task) {
  const timeval interval{.tv_sec = period.count() / 1'000'000, .tv_usec = period.count() % 1'000'000};
  event_add(add_task(-1, EV_PERSIST, std::move(task)), &interval);
}

void HttpServer::when_readable(int fd, std::function<void()> task) {
  event_add(add_task(fd, EV_READ | EV_PERSIST, std::move(task)), nullptr);
}

event* HttpServer::add_task(int source, short events, std::function<void()> run) {
  Task& task = tasks_.emplace_back(Task{std::move(run), {nullptr, event_free}});
  const auto fire = [](int, short, void* due) {
    try {
      static_cast<Task*>(due)->run();
    } catch (const std::exception& error) {
      support::notify(error.what());  // Such as being out of threads. The next round may do better.
    }
  };
  task.trigger.reset(event_new(loop_.get(), source, events, fire, &task));
  return task.trigger.get();
}

void HttpServer::run() { event_base_dispatch(loop_.get()); }

// This is libevent's only word of a new connection, and it comes before the descriptor is attached. So the listener
// rests until the doorman has seen that.
bufferevent* HttpServer::greet() {
  bufferevent* const channel = bufferevent_socket_new(loop_.get(), -1, BEV_OPT_CLOSE_ON_FREE);
  if (channel == nullptr) return nullptr;
  bufferevent_incref(channel);
  arrivals_.emplace_back(channel, [](bufferevent* held) { bufferevent_decref(held); });
  evconnlistener_disable(listener_);
  event_active(admission_, EV_TIMEOUT, 0);
  return channel;
}

void HttpServer::admit_arrivals() {
  event_add(admission_, &kDoorPoll);
  for (const auto& channel : std::exchange(arrivals_, {})) doorman_.admit(bufferevent_getfd(channel.get()));
  if (!doorman_.has_room()) return;
  event_del(admission_);
  evconnlistener_enable(listener_);
}

void HttpServer::dispatch(evhttp_request* raw) {
  const Request request(raw, access_.role_of(Request(raw)));
  if (request.role() != Role::stranger) doorman_.trust(support::Doorman::peer_of(bufferevent_getfd(channel_of(raw))));
  const std::string path = request.path();
  auto route = routes_.find(path);
  if (route == routes_.end()) route = routes_.find(path.substr(0, path.rfind('/') + 1) + '*');
  const bool known = route != routes_.end();
  try {
    if (const auto refusal = access_.check(request, known ? route->second.least : Role::reader)) {
      request.fail(refusal->status, refusal->reason);
    } else if (!known) {
      request.fail(Status::not_found, "There is no such page.");
    } else if (const bool posts = route->second.method == Method::post;
               (evhttp_request_get_command(raw) & (posts ? EVHTTP_REQ_POST : EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)) == 0) {
      request.add_header("Allow", posts ? "POST" : "GET, HEAD");
      request.fail(Status::method_not_allowed,
                   posts ? "Only POST is served here." : "Only GET and HEAD are served here.");
    } else {
      route->second.handler(request);
    }
  } catch (const std::exception& error) {
    request.fail(Status::internal_error, error.what());
  }
}

}  // namespace tern::dashboards
