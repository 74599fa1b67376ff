// Declares Tern's types, for a header that only names them. Do not declare them by hand: for Ptr that is an error.
// A std::vector<Ptr<T>> is incomplete too, until tern/tern.h is included.
#pragma once

#include <cstdint>

#include "tern/gc/internal/fwd.h"  // IWYU pragma: export

namespace tern {

struct GoOptions;
class ThreadPin;

template <typename T>
class TERN_NEVER_PACKED Chan;
class ChannelError;
struct Unit;
class SelectCase;

class Mutex;
class RwMutex;
class Cond;
class Once;
class WaitGroup;

class Duration;
class TERN_NEVER_PACKED Timer;
class TERN_NEVER_PACKED Ticker;

class TERN_NEVER_PACKED Context;
class TERN_NEVER_PACKED CancelCallback;
class TERN_NEVER_PACKED CancelGuard;

enum class Error;
template <typename T>
class Result;

namespace net {
class Socket;
class Conn;
class Listener;
enum class Io : uint8_t;
}  // namespace net

namespace trace {
class Task;
class Region;
}  // namespace trace

// Defined by tern/agent.h and tern/profile.h.
class Agent;
class Recording;
enum class ProfileKind : uint8_t;

}  // namespace tern
