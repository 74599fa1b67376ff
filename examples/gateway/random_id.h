#pragma once

#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <system_error>

namespace gateway {

// Random bytes from the kernel, in hexadecimal. With 16, nobody can guess it.
template <size_t kBytes>
std::string random_id() {
  std::array<unsigned char, kBytes> bytes;
  if (getentropy(bytes.data(), kBytes) != 0) throw std::system_error(errno, std::system_category(), "getentropy");
  constexpr char kDigits[] = "0123456789abcdef";
  std::string id;
  id.reserve(2 * kBytes);
  for (const unsigned char byte : bytes) id.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return id;
}

}  // namespace gateway
