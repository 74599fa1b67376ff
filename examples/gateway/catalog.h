// The HTTP upstream, through libcurl.
#pragma once

#include <tern/tern.h>

#include <cstdint>
#include <optional>
#include <string>

namespace gateway {

struct Listing {
  std::string name;
  int64_t price = 0;
};

class Catalog {
 public:
  // `roots_file` names the authorities to trust for an https URL. Empty means the system's.
  Catalog(std::string url, std::string roots_file) : url_(std::move(url)), roots_file_(std::move(roots_file)) {}

  // Empty if there is no such product, whose name must be fit for a URL. Throws if the catalog fails.
  std::optional<Listing> find(const std::string& product, const tern::Context& context) const;

 private:
  const std::string url_;
  const std::string roots_file_;
};

}  // namespace gateway
