// Channels and select.
#include <array>
#include <deque>
#include <memory>
#include <random>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "sched/support.h"

namespace tern::test {
namespace {

// Its move may throw, so it travels in a box.
struct Clumsy {
  explicit Clumsy(int number) : value(std::make_unique<int>(number)) {}
  Clumsy(Clumsy&& other) noexcept(false) : value(std::move(other.value)) {}  // NOLINT(performance-noexcept-*)
  Clumsy& operator=(Clumsy&&) = default;

  std::unique_ptr<int> value;
};

TEST(Chan, CarriesValuesInOrderUntilItIsClosed) {
  on_both([] {
    for (const int capacity : {0, 1, 7}) {
      const Chan<std::string> chan(capacity);
      go([=] {
        for (int i = 0; i < 500; ++i) chan.send(std::string(i, 'x'));
        chan.close();
      });
      size_t count = 0;
      for (const std::string& text : chan) EXPECT_EQ(text, std::string(count++, 'x'));
      EXPECT_EQ(count, 500);
      EXPECT_FALSE(chan.recv());
    }
  });
}

TEST(Chan, BehavesAsABoundedQueue) {
  std::mt19937 random(1);
  for (const size_t capacity : {0, 1, 2, 5, 64}) {
    const Chan<int> chan(capacity);
    std::deque<int> model;
    for (int i = 0; i < 5000; ++i) {
      if (random() % 2 == 0) {
        const bool sent = select(on_send(chan, i), otherwise()) == 0;
        ASSERT_EQ(sent, model.size() < capacity);
        if (sent) model.push_back(i);
      } else {
        std::optional<int> got;
        select(on_recv(chan, [&](std::optional<int> value) { got = value; }), otherwise());
        ASSERT_EQ(got, model.empty() ? std::nullopt : std::optional(model.front()));
        if (got) model.pop_front();
      }
      ASSERT_EQ(chan.size(), model.size());
    }
    EXPECT_EQ(chan.capacity(), capacity);
  }
}

TEST(Chan, ServesWaitersInTheOrderTheyCame) {
  for (const int capacity : {0, 2}) {
    const Chan<int> chan(capacity);
    for (int i = 0; i < capacity; ++i) chan.send(i);
    WaitGroup group;
    for (int i = 0; i < 5; ++i) {
      group.go([=] { chan.send(capacity + i); });
      await_status("chan send", i + 1);
    }
    for (int i = 0; i < capacity + 5; ++i) EXPECT_EQ(chan.recv(), i);
    for (int i = 0; i < 5; ++i) {
      group.go([=] { EXPECT_EQ(chan.recv(), i); });
      await_status("chan receive", i + 1);
    }
    for (int i = 0; i < 5; ++i) chan.send(i);
  }
}

TEST(Chan, ClosingWakesReceiversAndFailsSenders) {
  const Chan<int> empty(0);
  const Chan<int> full(1);
  full.send(1);
  WaitGroup group;
  for (int i = 0; i < 3; ++i) {
    group.go([=] { EXPECT_FALSE(empty.recv()); });
    group.go([=] { EXPECT_THROW(full.send(2), ChannelError); });
  }
  await_status("chan receive", 3);
  await_status("chan send", 3);
  empty.close();
  full.close();
  group.wait();
  EXPECT_EQ(full.recv(), 1);
  EXPECT_FALSE(full.recv());
}

TEST(Chan, MisuseThrows) {
  on_both([] {
    const Chan<int> closed(1);
    closed.close();
    EXPECT_THROW(closed.close(), ChannelError);
    EXPECT_THROW(closed.send(1), ChannelError);
    EXPECT_THROW(select(on_send(closed, 1), otherwise()), ChannelError);
    EXPECT_THROW(Chan<int>().close(), ChannelError);
    EXPECT_THROW(Chan<int>(-1), ChannelError);
    EXPECT_THROW(Chan<int>(SIZE_MAX / 2), std::bad_alloc);
    EXPECT_THROW(after(1s).close(), ChannelError);
    EXPECT_THROW(after(1s).send({}), ChannelError);
    EXPECT_THROW(Context().with_cancel().done().close(), ChannelError);
  });
}

TEST(Chan, CarriesValuesThatOnlyMoveOrMayThrow) {
  on_both([] {
    for (const int capacity : {0, 2}) {
      const Chan<std::unique_ptr<int>> unique(capacity);
      const Chan<Clumsy> clumsy(capacity);
      go([=] {
        unique.send(std::make_unique<int>(1));
        clumsy.send(Clumsy(2));
      });
      EXPECT_EQ(**unique.recv(), 1);
      EXPECT_EQ(*clumsy.recv()->value, 2);
    }
  });
}

TEST(Chan, AValueWithoutAMoveConstructorMayWaitInItsDestructor) {
  struct Job {
    ~Job() { sleep(10us); }
    int number;
  };
  run([] {
    const Chan<Job> chan(1);
    chan.send({1});
    EXPECT_EQ(chan.recv()->number, 1);
  });
}

TEST(Chan, DestroysWhatNobodyReceived) {
  WaitGroup().go([] {
    const Chan<Counted> chan(4);
    for (int i = 0; i < 3; ++i) chan.send({});
    chan.recv();
    chan.recv();
    for (int i = 0; i < 3; ++i) chan.send({});
    EXPECT_EQ(Counted::live, 4);
  });
  EXPECT_TRUE(eventually([] { return collect(), Counted::live == 0; }));
}

TEST(Chan, KeepsBufferedObjectsAliveAndNoOthers) {
  const Chan<Ptr<Counted>> chan(100);
  WaitGroup().go([&] {
    for (int i = 0; i < 100; ++i) chan.send(make<Counted>());
  });
  collect();
  EXPECT_EQ(Counted::live, 100);
  WaitGroup().go([&] {
    for (int i = 0; i < 100; ++i) chan.recv();
  });
  EXPECT_TRUE(eventually([] { return collect(), Counted::live == 0; }));
  EXPECT_EQ(chan.size(), 0);
}

TEST(Select, ChoosesEvenlyAmongReadyCases) {
  on_both([] {
    const Chan<int> closed(0);
    const Chan<int> never(0);
    closed.close();
    std::array<int, 6> counts{};
    for (int i = 0; i < 30'000; ++i) {
      ++counts[select(on_recv(closed), on_recv(never), on_recv(closed), on_recv(Chan<int>()), on_recv(closed),
                      otherwise())];
    }
    for (const int ready : {0, 2, 4}) EXPECT_NEAR(counts[ready], 10'000, 700);  // Over eight standard deviations.
    EXPECT_EQ(counts[1] + counts[3] + counts[5], 0);
  });
}

TEST(Select, RunsOtherwiseWhereverItStands) {
  const Chan<int> chan(0);
  bool ran = false;
  EXPECT_EQ(select(on_recv(chan), otherwise([&] { ran = true; }), on_send(chan, 1), on_send(Chan<int>(), 1)), 1);
  EXPECT_TRUE(ran);
}

TEST(Select, WaitsForWhicheverComesAndLeavesTheOtherQueues) {
  on_both([] {
    const Chan<int> in(0);
    const Chan<int> out(0);
    for (int i = 0; i < 200; ++i) {
      WaitGroup peer;
      peer.go([=] {
        if (i % 2 == 0) return in.send(i);
        EXPECT_EQ(out.recv(), i);
      });
      EXPECT_EQ(select(on_recv(in, [&](std::optional<int> value) { EXPECT_EQ(value, i); }), on_send(out, i)), i % 2);
      EXPECT_EQ(select(on_send(in, 0), on_recv(out), otherwise()), 2);
    }
  });
}

TEST(Select, DoesNotMeetItself) {
  on_both([] {
    const Chan<int> chan(0);
    EXPECT_EQ(select(on_send(chan, 1), on_recv(chan), on_recv(after(1ms))), 2);
  });
}

TEST(Select, ALosingSendKeepsItsValue) {
  const Chan<std::unique_ptr<int>> unique(0);
  const Chan<Clumsy> clumsy(0);
  auto first = std::make_unique<int>(1);
  Clumsy second(2);
  EXPECT_EQ(select(on_send(unique, std::move(first)), on_send(clumsy, std::move(second)), on_recv(after(1ms))), 2);
  // NOLINTBEGIN(bugprone-use-after-move)
  const Chan<int> closed(0);
  closed.close();
  auto third = std::make_shared<int>(3);
  const Chan<std::shared_ptr<int>> shared(0);
  EXPECT_THROW(select(on_send(clumsy, std::move(second)), on_send(shared, std::move(third)), on_send(closed, 0)),
               ChannelError);
  ASSERT_TRUE(first && second.value && third);
  EXPECT_EQ(*first + *second.value, 3);
  // NOLINTEND(bugprone-use-after-move)
}

TEST(Select, ASendThatWaitsFailsOnClose) {
  const Chan<int> chan(0);
  WaitGroup group;
  group.go([=] { EXPECT_THROW(select(on_send(chan, 1), on_recv(Chan<int>(0))), ChannelError); });
  await_status("select");
  chan.close();
}

TEST(Select, TakesAListOfCases) {
  on_both([] {
    constexpr int kInputs = 100;
    const Chan<std::string> output(2);
    std::vector<SelectCase> cases;
    std::vector<int> received(kInputs);
    for (int i = 0; i < kInputs; ++i) {
      const Chan<int> input(0);
      cases.emplace_back(on_recv(input, [&received, i](std::optional<int> value) { received[i] += *value; }));
      go([=] { input.send(i); });
    }
    cases.emplace_back(on_send(output, std::string(40, 'x')));
    for (int i = 0; i <= kInputs; ++i) select(cases);
    for (int i = 0; i < kInputs; ++i) EXPECT_EQ(received[i], i);
    EXPECT_EQ(output.recv(), std::string(40, 'x'));

    cases.emplace_back(otherwise());
    EXPECT_EQ(select(cases), cases.size() - 1);
    cases.emplace_back(otherwise());
    EXPECT_THROW(select(cases), ChannelError);
  });
}

TEST(Chan, WorksInsideBlocking) {
  run([] {
    const Chan<Ptr<int>> chan(0);
    go([=] {
      for (int i = 0; i < 100; ++i) chan.send(make<int>(i));
    });
    blocking([&] {
      for (int i = 0; i < 100; ++i) EXPECT_EQ(**chan.recv(), i);
    });
  });
}

TEST(Chan, SendOnlyAndReceiveOnlyHandlesShareIt) {
  static_assert(!std::is_constructible_v<Chan<int>, SendChan<int>> &&
                !std::is_constructible_v<Chan<int>, RecvChan<int>>);
  static_assert(!std::is_constructible_v<RecvChan<int>, SendChan<int>>);
  static_assert(std::ranges::input_range<RecvChan<int>> && !std::ranges::range<SendChan<int>>);
  on_both([] {
    const Chan<int> numbers(2);
    go(
        [](const SendChan<int>& out) {
          for (int i = 1; i <= 10; ++i) out.send(i);
          out.close();
        },
        numbers);
    const RecvChan<int> in = numbers;
    EXPECT_EQ(in.recv(), 1);
    int sum = 0;
    for (const int number : in) sum += number;
    EXPECT_EQ(sum, 54);
    EXPECT_EQ(in.capacity(), 2);
    EXPECT_TRUE(in == numbers && numbers == SendChan<int>(numbers) && in != nullptr);
    EXPECT_FALSE(RecvChan<int>() || SendChan<int>(nullptr));
  });
}

TEST(Select, TakesSendOnlyAndReceiveOnlyHandles) {
  const Chan<std::unique_ptr<int>> boxes(1);
  const SendChan<std::unique_ptr<int>> out = boxes;
  const RecvChan<std::unique_ptr<int>> in = boxes;
  EXPECT_EQ(select(on_recv(in), on_send(out, std::make_unique<int>(1))), 1);
  auto kept = std::make_unique<int>(2);
  int received = 0;
  const auto keep = [&](std::optional<std::unique_ptr<int>> box) { received = **box; };
  EXPECT_EQ(select(on_recv(in, keep), on_send(out, std::move(kept))), 0);
  EXPECT_EQ(received, 1);
  EXPECT_TRUE(kept);  // NOLINT(bugprone-use-after-move): a send that loses keeps its value.
  EXPECT_EQ(select(on_recv(RecvChan<int>()), on_send(SendChan<int>(), 1), otherwise()), 2);
}

}  // namespace
}  // namespace tern::test
