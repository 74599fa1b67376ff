// Reading memory that may be unmapped, in the sandboxes that services run in.
#include "tern/base/fault_safe.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <random>
#include <vector>

#include "helpers/collector.h"
#include "helpers/replace_syscall.h"

namespace {

// Stands in for a kernel that is not Linux, or a tracer.
long (*fake_readv)(long id, const iovec* to, const iovec* from, long count) = nullptr;

long real_readv(long id, const iovec* to, const iovec* from, long count) {
  return tern::test::real_syscall(SYS_process_vm_readv,
                                  {id, reinterpret_cast<long>(to), 1, reinterpret_cast<long>(from), count, 0});
}

}  // namespace

TERN_REPLACEMENT long tern::test::on_syscall(long number, const long (&arguments)[6]) {
  // As if there were no filter, even where the tests run under one.
  if (fake_readv != nullptr && number == SYS_prctl) return 0;
  if (fake_readv == nullptr || number != SYS_process_vm_readv) return real_syscall(number, arguments);
  return fake_readv(arguments[0], reinterpret_cast<iovec*>(arguments[1]), reinterpret_cast<iovec*>(arguments[3]),
                    arguments[4]);
}

namespace tern::test {
namespace {

using base::kOsPageSize;

void filter_readv(uint32_t verdict) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, verdict), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program), 0);
}

template <int kError>
void fail_readv() {
  fake_readv = [](long, const iovec*, const iovec*, long) { return errno = kError, -1L; };
}

void interrupt_readv() {
  fake_readv = [](long id, const iovec* to, const iovec* from, long count) {
    static thread_local int calls = 0;
    return ++calls % 3 != 0 ? (errno = EINTR, -1L) : real_readv(id, to, from, count);
  };
}

// It drops the whole of a range that faults, and returns the count so far even if that is zero.
void readv_as_in_gvisor() {
  fake_readv = [](long id, const iovec* to, const iovec* from, long count) {
    long done = 0;
    for (const iovec& range : std::span(from, count)) {
      const iovec part{static_cast<char*>(to->iov_base) + done, range.iov_len};
      if (real_readv(id, &part, &range, 1) != static_cast<long>(range.iov_len)) break;
      done += static_cast<long>(range.iov_len);
    }
    return done;
  };
}

// Against a model: random ranges of memory in which random pages are closed.
void expect_reads_right() {
  constexpr size_t kPages = 64;
  constexpr size_t kSize = kPages * kOsPageSize;
  std::mt19937 random(3);
  auto* const memory =
      static_cast<std::byte*>(mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::generate_n(memory, kSize, [&] { return static_cast<std::byte>(1 + random() % 255); });
  std::vector<std::byte> model(memory, memory + kSize);
  for (size_t at = 0; at < kSize; at += kOsPageSize) {
    if (random() % 8 != 0) continue;
    mprotect(memory + at, kOsPageSize, PROT_NONE);
    std::fill_n(&model[at], kOsPageSize, std::byte{0});
  }
  for (int round = 0; round < 50; ++round) {
    std::vector<std::span<const std::byte>> ranges;
    std::vector<std::byte> expected;
    for (size_t count = random() % 100; count > 0; --count) {
      const size_t start = random() % kSize;
      const size_t size = std::min<size_t>(random() % (count % 30 == 0 ? 100'000 : 3000), kSize - start);
      ranges.emplace_back(memory + start, size);
      expected.insert(expected.end(), &model[start], model.data() + start + size);
    }
    std::vector<std::byte> copy(expected.size(), std::byte{0xff});
    base::read_fault_safely(ranges, copy.data());
    ASSERT_TRUE(copy == expected) << "round " << round;
  }
}

// Roots on both sides of a page that has gone without a word to the collector.
void expect_roots_found() {
  constexpr size_t kPerPage = kOsPageSize / sizeof(Ptr<Box>);
  auto* const roots = static_cast<Ptr<Box>*>(
      mmap(nullptr, 3 * kOsPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::vector<Hidden> boxes;
  without_a_trace([&] {
    for (size_t i = 0; i < 3 * kPerPage; ++i) boxes.emplace_back((new (roots + i) Ptr<Box>(make<Box>()))->get());
  });
  mprotect(roots + kPerPage, kOsPageSize, PROT_NONE);
  for (int cycle = 0; cycle < 4; ++cycle) collect();
  for (const size_t i : {size_t{0}, kPerPage - 1, 2 * kPerPage, 3 * kPerPage - 1}) EXPECT_TRUE(boxes[i].is_allocated());
  EXPECT_FALSE(boxes[kPerPage + kPerPage / 2].is_allocated());
}

struct Sandbox {
  const char* name;
  void (*enter)();
};
class Sandboxes : public testing::TestWithParam<Sandbox> {};

TEST_P(Sandboxes, LoseNoByteAndNoRoot) {
  const FreshProcess fresh;
  EXPECT_PASSES_ALONE((GetParam().enter(), expect_reads_right(), expect_roots_found()));
}

INSTANTIATE_TEST_SUITE_P(
    All, Sandboxes,
    testing::Values(Sandbox{"None", [] {}}, Sandbox{"Refused", [] { filter_readv(SECCOMP_RET_ERRNO | EPERM); }},
                    Sandbox{"Killed", [] { filter_readv(SECCOMP_RET_KILL_PROCESS); }},
                    Sandbox{"Missing", fail_readv<ENOSYS>}, Sandbox{"AlwaysFaults", fail_readv<EFAULT>},
                    Sandbox{"Interrupted", interrupt_readv}, Sandbox{"AsInGvisor", readv_as_in_gvisor}),
    [](const testing::TestParamInfo<Sandbox>& test) { return test.param.name; });

TEST(FaultSafe, ThePipeOutlastsTheDescriptors) {
  const FreshProcess fresh;
  const auto exhaust = [] {
    filter_readv(SECCOMP_RET_ERRNO | EPERM);
    collect();
    const rlimit none{0, 0};
    setrlimit(RLIMIT_NOFILE, &none);
    expect_roots_found();
  };
  EXPECT_PASSES_ALONE(exhaust());
}

TEST(FaultSafe, NeverWritesToAFileThatTookThePipesNumber) {
  const FreshProcess fresh;
  const auto reuse = [] {
    filter_readv(SECCOMP_RET_ERRNO | EPERM);
    const int lowest = dup(STDERR_FILENO);
    close(lowest);
    base::prepare_fault_safe_reads();
    const int file = memfd_create("host", MFD_CLOEXEC);
    for (int fd = lowest; fd < file; ++fd) dup2(file, fd);
    expect_reads_right();
    EXPECT_EQ(lseek(file, 0, SEEK_END), 0);
    EXPECT_EQ(fcntl(lowest, F_GETFD), 0) << "nor closes it";
  };
  EXPECT_PASSES_ALONE(reuse());
}

}  // namespace
}  // namespace tern::test
