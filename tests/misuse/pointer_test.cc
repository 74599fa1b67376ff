// What people who come from shared_ptr try with a Ptr, where only the run can tell.
#include <gtest/gtest.h>

#include <list>
#include <memory>
#include <sstream>
#include <string>

#include "tern/tern.h"

namespace tern {
namespace {

struct Session {
  Ptr<Session> self() { return Ptr<Session>(this); }

  int id = 0;
};

TEST(MisuseDeathTest, APtrToUnmanagedMemorySaysToUseMake) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto owned = std::make_unique<Session>();
  Session local;
  EXPECT_EXIT(owned->self(), testing::ExitedWithCode(2), "Create the object with make<T>");
  EXPECT_EXIT(local.self(), testing::ExitedWithCode(2), "Create the object with make<T>");
}

TEST(MisuseDeathTest, APtrFromNewIsReportedWithItsLine) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto next_line = [](int line) { return "pointer_test.cc:" + std::to_string(line + 1) + ": Ptr\\(0x"; };
  const std::string direct = next_line(__LINE__);
  EXPECT_EXIT(Ptr<Session>{new Session}, testing::ExitedWithCode(2), direct);
  // Here a library's header calls the constructor.
  const std::string emplaced = next_line(__LINE__);
  EXPECT_EXIT(std::list<Ptr<Session>>().emplace_back(new Session), testing::ExitedWithCode(2), emplaced);
}

TEST(Misuse, APtrFromNullOrAManagedAddressIsNone) {
  const Ptr<Session> session = make<Session>(7);
  EXPECT_EQ(session->self(), session);
  EXPECT_EQ(*Ptr<int>(&session->id), 7);
  EXPECT_FALSE(Ptr<Session>(static_cast<Session*>(nullptr)));
}

class MadeOnlyByMake {
 public:
  int value() const { return value_; }

 private:
  template <typename T, typename... Args>
  friend Ptr<T> tern::make(Args&&... args);
  explicit MadeOnlyByMake(int value) : value_(value) {}

  int value_;
};

TEST(Misuse, AClassCanForbidOtherOwnersByBefriendingMake) { EXPECT_EQ(make<MadeOnlyByMake>(3)->value(), 3); }

TEST(Misuse, APtrPrintsAsItsAddressEvenToAChar) {
  const Ptr<char> letter = make<char>('x');
  std::ostringstream printed;
  std::ostringstream address;
  printed << letter;
  address << static_cast<const void*>(letter.get());
  EXPECT_EQ(printed.str(), address.str());
}

}  // namespace
}  // namespace tern
