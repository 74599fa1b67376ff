// An allocation waits for a cycle only where the cycle cannot be waiting for it.
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "tern/tern.h"

namespace tern::test {
namespace {

TEST(Waiting, AMoveThatAllocatesUnderAChannelsLockDoesNotDeadlock) {
  // It is never empty, even once moved from.
  struct Document {
    Document() = default;
    Document(Document&& other) noexcept : text(std::exchange(other.text, blank())) {}
    static Ptr<std::string> blank() { return make<std::string>(20'000, ' '); }
    Ptr<std::string> text = blank();
  };
  constexpr int kDocuments = 5000;
  const Chan<Document> chan(4);
  WaitGroup group;
  for (int pair = 0; pair < 2; ++pair) {
    group.go([&] {
      for (int i = 0; i < kDocuments; ++i) chan.send({});
    });
    group.go([&] {
      for (int i = 0; i < kDocuments; ++i) chan.recv();
    });
  }
  group.wait();
}

}  // namespace
}  // namespace tern::test
