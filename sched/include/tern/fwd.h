// Declares Tern's types, for a header that only names them. Do not declare them by hand: for Ptr that is an error.
// A standard container of Ptr, or of a type that holds one, is incomplete too, until tern/tern.h is included.
#pragma once

#include <cstdint>

#include "tern/gc/internal/fwd.h"  // IWYU pragma: export

namespace tern {

struct GoOptions;
class ThreadPin;
template <typename T>
class Local;
class Labels;

template <typename T>
class TERN_HOLDS_PTR Chan;
template <typename T>
class TERN_HOLDS_PTR SendChan;
template <typename T>
class TERN_HOLDS_PTR RecvChan;
class ChannelError;
struct Unit;
class TERN_HOLDS_PTR SelectCase;

class Mutex;
class RwMutex;
class Cond;
class Once;
class WaitGroup;
class TERN_HOLDS_PTR ErrGroup;
class Semaphore;

class Duration;
class TERN_HOLDS_PTR Timer;
class TERN_HOLDS_PTR Ticker;

class TERN_HOLDS_PTR Context;
class TERN_HOLDS_PTR CancelCallback;
class TERN_HOLDS_PTR CancelGuard;

enum class Error;
template <typename T>
class Result;

namespace net {
class Socket;
class Conn;
class Listener;
class UdpConn;
class Endpoint;
struct Datagram;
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

namespace gc {

template <typename T>
struct HoldsPtr<Chan<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<SendChan<T>> : std::true_type {};
template <typename T>
struct HoldsPtr<RecvChan<T>> : std::true_type {};
template <>
struct HoldsPtr<ErrGroup> : std::true_type {};
template <>
struct HoldsPtr<SelectCase> : std::true_type {};
template <>
struct HoldsPtr<Timer> : std::true_type {};
template <>
struct HoldsPtr<Ticker> : std::true_type {};
template <>
struct HoldsPtr<Context> : std::true_type {};
template <>
struct HoldsPtr<CancelCallback> : std::true_type {};
template <>
struct HoldsPtr<CancelGuard> : std::true_type {};

}  // namespace gc
}  // namespace tern
