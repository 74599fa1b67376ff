// Sessions in managed memory. One that is dropped from the table lives on while a request still uses it.
#pragma once

#include <tern/tern.h>

#include <string>
#include <string_view>
#include <vector>

namespace gateway {

class Session {
 public:
  explicit Session(std::string_view id) : id_(id) {}

  const tern::String& id() const { return id_; }

  // Records a product, and returns up to five that came before it.
  std::vector<std::string> visit(std::string_view product);

 private:
  const tern::String id_;
  tern::Mutex mutex_;
  tern::Vector<tern::String> recent_;
};

// Holds at most four times kGeneration sessions. Any goroutine may use it.
class Sessions {
 public:
  static constexpr size_t kGeneration = 10'000;
  static constexpr std::chrono::minutes kGenerationAge{15};

  // The session with this id. If there is none it makes one, and never with an id that the client chose.
  tern::Ptr<Session> open(std::string_view id, tern::Time now = tern::Clock::now());

 private:
  // A session in use moves to `young`. When that is full or aged it replaces `old`, and the collector does the rest.
  struct Table {
    void age(tern::Time now);
    tern::Ptr<Session> take(std::string_view id);

    tern::Map<tern::String, tern::Ptr<Session>> young;
    tern::Map<tern::String, tern::Ptr<Session>> old;
    tern::Time born;  // Of `young`.
  };

  tern::Ptr<Session> find(std::string_view id, tern::Time now);

  tern::Mutex mutex_;
  // Apart, so that a flood of clients without cookies cannot push out those who came back.
  Table newcomers_;
  Table regulars_;
};

}  // namespace gateway
