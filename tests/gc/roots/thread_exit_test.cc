// Threads that use managed memory in their key destructors.
#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <fstream>
#include <string>

#include "helpers/collector.h"
#include "helpers/key_destructors.h"
#include "tern/gc/atomic_ptr.h"

namespace tern::test {
namespace {

class ThreadExit : public testing::TestWithParam<int> {
  void SetUp() override {
    if (base::is_sanitized() && GetParam() == kDestructorRounds) GTEST_SKIP() << "the sanitizers end the thread then";
  }
};

TEST_P(ThreadExit, CyclesGoOnAfterAnAllocationInThatRound) {
  static AtomicPtr<Box> record;
  for (const bool was_attached : {false, true}) {
    end_a_thread_with(GetParam(), [] { record = make<Box>(7); }, [&] { was_attached ? attach_thread() : void(); });
    collect_thoroughly();
    EXPECT_EQ(record.load()->value, 7);
  }
}

TEST_P(ThreadExit, AThreadLocalPtrHoldsItsObjectInThatRound) {
  static thread_local Ptr<Box> own;
  Hidden box;
  end_a_thread_with(
      GetParam(),
      [&] {
        clear_dead_frames();
        std::thread(collect_thoroughly).join();
        EXPECT_TRUE(box.is_allocated());
      },
      [&] { box = Hidden((own = make<Box>(7)).get()); });
  collect_thoroughly();
  EXPECT_FALSE(box.is_allocated());
}

TEST_P(ThreadExit, ItsRecordIsReusedWithoutACycle) {
  const ManualCycles manual;
  uint32_t highest_index = 0;
  for (int i = 0; i < 500; ++i) {
    end_a_thread_with(GetParam(), [&] { highest_index = std::max(highest_index, base::Thread::attach().index()); });
  }
  EXPECT_LT(highest_index, 8U);
}

TEST_P(ThreadExit, RacesWithCycles) {
  const ConstantCollection collection;
  static AtomicPtr<Box> list;
  constexpr long kThreads = 1000;
  for (long i = 1; i <= kThreads; ++i) end_a_thread_with(GetParam(), [&] { list = make<Box>(i, list.load()); });
  long expected = kThreads;
  for (Ptr<Box> box = list; box; box = box->next) ASSERT_EQ(box->value, expected--);
  EXPECT_EQ(expected, 0);
}

INSTANTIATE_TEST_SUITE_P(Round, ThreadExit, testing::Range(1, kDestructorRounds + 1),
                         testing::PrintToStringParamName());

// Not by pthread_join, which TSan cannot do for the main thread.
bool main_thread_has_exited() {
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat);
  return stat.find(") Z ") != std::string::npos;
}

// Its id stays valid, so signals to it are accepted and never answered.
TEST(MainThread, CyclesGoOnAfterItHasExited) {
  const FreshProcess fresh;
  const auto exit_main = [] {
    std::thread([] {
      if (!eventually(main_thread_has_exited)) _exit(1);
      collect_thoroughly();
      _exit(7);
    }).detach();
    attach_thread();
    base::raw_syscall(SYS_exit, 0);
  };
  EXPECT_EXIT(exit_main(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace tern::test
