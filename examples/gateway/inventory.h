// The gRPC upstream.
#pragma once

#include <tern/tern.h>

#include <cstdint>
#include <memory>
#include <string>

namespace gateway {

class Inventory {
 public:
  // `url` is http://HOST:PORT or https://HOST:PORT, and `roots_file` is as for Catalog. Throws if it is unreadable.
  Inventory(const std::string& url, const std::string& roots_file);
  ~Inventory();

  // Throws if the inventory fails. As with curl, a missed deadline is a std::system_error.
  int64_t stock(const std::string& product, const tern::Context& context) const;

 private:
  struct Channel;  // Keeps gRPC's headers, which are slow to compile, out of this one.
  std::unique_ptr<Channel> channel_;
};

}  // namespace gateway
