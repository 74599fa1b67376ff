#include "gateway/sessions.h"

#include <gmock/gmock.h>

#include <set>

namespace gateway {
namespace {

using testing::ElementsAre;

class GatewaySessions : public testing::Test {
 protected:
  std::string fresh() { return std::string(sessions->open("", now)->id()); }
  bool knows(const std::string& id) { return sessions->open(id, now)->id() == id; }

  tern::Ptr<Sessions> sessions = tern::make<Sessions>();
  tern::Time now = tern::Clock::now();
};

TEST_F(GatewaySessions, RememberTheLastFiveProducts) {
  const std::string id = fresh();
  for (const char* product : {"a", "b", "c", "d", "e", "f"}) sessions->open(id, now)->visit(product);
  EXPECT_THAT(sessions->open(id, now)->visit("g"), ElementsAre("b", "c", "d", "e", "f"));
}

TEST_F(GatewaySessions, IdsAreRandomInEveryDigitAndNeverTheClients) {
  EXPECT_FALSE(knows(std::string(32, 'a')));
  EXPECT_FALSE(knows(std::string(32, 'a')));
  std::set<std::pair<size_t, char>> seen;
  for (int i = 0; i < 1000; ++i) {
    const std::string id = fresh();
    for (size_t at = 0; at < id.size(); ++at) seen.emplace(at, id[at]);
  }
  EXPECT_EQ(seen.size(), 32 * 16);
}

TEST_F(GatewaySessions, AFloodOfNewcomersPushesOutOnlyNewcomers) {
  const std::string regular = fresh();
  ASSERT_TRUE(knows(regular));
  const std::string newcomer = fresh();
  for (size_t i = 0; i < 2 * Sessions::kGeneration; ++i) fresh();
  EXPECT_FALSE(knows(newcomer));
  EXPECT_TRUE(knows(regular));
  for (size_t i = 0; i < 2 * Sessions::kGeneration; ++i) ASSERT_TRUE(knows(fresh()));
  EXPECT_FALSE(knows(regular));
}

TEST_F(GatewaySessions, OneInUseLastsAndAnIdleOneExpires) {
  const std::string used = fresh();
  const std::string idle = fresh();
  for (int i = 0; i < 5; ++i) {
    now += Sessions::kGenerationAge - std::chrono::seconds(1);
    EXPECT_TRUE(knows(used));
  }
  EXPECT_FALSE(knows(idle));
  now += 3 * Sessions::kGenerationAge;
  EXPECT_FALSE(knows(used));
}

}  // namespace
}  // namespace gateway
