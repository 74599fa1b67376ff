#include "tern/sched/result.h"

#include <string>

namespace tern {
namespace {

class Category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "tern"; }

  std::string message(int value) const override {
    switch (static_cast<Error>(value)) {
      case Error::canceled:
        return "context canceled";
      case Error::deadline_exceeded:
        return "deadline exceeded";
      case Error::closed:
        return "use of closed network connection";
      case Error::missing_port:
        return "missing port in address (expected HOST:PORT or unix:PATH)";
      case Error::bad_port:
        return "invalid port (expected 0 to 65535, or a service's name)";
      case Error::bad_address:
        return "invalid address (expected HOST:PORT, [IPV6]:PORT or unix:PATH)";
      case Error::no_such_host:
        return "no such host";
      case Error::lookup_failed:
        return "name lookup failed";
      case Error::exceeds_capacity:
        return "the weight exceeds the semaphore's capacity";
    }
    return "unknown error";
  }

  std::error_condition default_error_condition(int value) const noexcept override {
    if (static_cast<Error>(value) == Error::canceled) return std::errc::operation_canceled;
    if (static_cast<Error>(value) == Error::deadline_exceeded) return std::errc::timed_out;
    return {value, *this};
  }
};

// Never destroyed: goroutines may still be running during exit.
union Immortal {
  constexpr Immortal() : category() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default)

  Category category;
};
constinit const Immortal immortal;

}  // namespace

std::error_code make_error_code(Error error) { return {static_cast<int>(error), immortal.category}; }

void sched::throw_error(std::error_code error) { throw std::system_error(error); }

}  // namespace tern
