#pragma once

#include <string>

namespace tern::dashboards {

// Where clients find the server's root.
struct BaseUrl {
  std::string scheme{};     // Empty if it is not known.
  std::string authority{};  // HOST or HOST:PORT.
  std::string path = "/";   // It ends in a slash.

  // Of --public-url. Throws support::Error.
  static BaseUrl parse(const std::string& text);

  std::string text() const { return scheme + "://" + authority + path; }
};

}  // namespace tern::dashboards
