#pragma once

#include <cerrno>
#include <fstream>
#include <sstream>
#include <string>
#include <system_error>

namespace gateway {

// gRPC takes certificates and keys as text.
inline std::string read_file(const std::string& path) {
  const std::ifstream file(path);
  if (!file) throw std::system_error(errno, std::system_category(), "cannot read '" + path + "'");
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

}  // namespace gateway
