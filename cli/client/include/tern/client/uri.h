#pragma once

#include <event2/http.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace tern::client {

inline std::string uri_encode(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> encoded(evhttp_encode_uri(text.c_str()), std::free);
  return encoded.get();
}

}  // namespace tern::client
