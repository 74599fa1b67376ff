// A log whose lines name the request that they belong to.
#pragma once

#include <tern/tern.h>

#include <initializer_list>
#include <string>
#include <string_view>

namespace gateway {

// The goroutines that a request starts inherit it, so no function has to pass it on.
inline tern::Local<std::string> request_id(tern::inherited);

// Writes the time, the request's id and the pieces to stderr. Whatever a peer put in them, it stays one printable line.
void log_line(std::initializer_list<std::string_view> pieces);
void log(const auto&... pieces) { log_line({pieces...}); }

}  // namespace gateway
