// What the wrappers forward to in a program that is linked with -static. Only such a link takes this file.
//
// There a wrapper displaces libc's function. But libc.a has a second name for most, and the rest only pass their
// arguments on to one of those or to the kernel.
#include <netdb.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include "libc/call.h"

#if !__GLIBC_PREREQ(2, 34)

// An older libpthread.a has no second name for its timed waits. The linker's complaint about this one says what to do.
extern "C" tern::base::libc::Function tern_needs_glibc_2_34_to_link_with_static();
tern::base::libc::Function tern_find_in_static_libc(const char* /*name*/) {
  return tern_needs_glibc_2_34_to_link_with_static();
}

#else

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-identifier-naming)
#define TERN_SECOND_NAMES(ROW)                                   \
  ROW(sleep, __sleep)                                            \
  ROW(nanosleep, __nanosleep)                                    \
  ROW(clock_nanosleep, __clock_nanosleep)                        \
  ROW(thrd_sleep, __thrd_sleep)                                  \
  ROW(pause, __libc_pause)                                       \
  ROW(sigsuspend, __sigsuspend)                                  \
  ROW(sigwait, __sigwait)                                        \
  ROW(sigwaitinfo, __sigwaitinfo)                                \
  ROW(sigtimedwait, __sigtimedwait)                              \
  ROW(poll, __poll)                                              \
  ROW(longjmp, __libc_siglongjmp)                                \
  ROW(_longjmp, __libc_siglongjmp)                               \
  ROW(siglongjmp, __libc_siglongjmp)                             \
  ROW(__longjmp_chk, __libc_siglongjmp)                          \
  ROW(select, __select)                                          \
  ROW(pselect, __pselect)                                        \
  ROW(read, __read)                                              \
  ROW(readv, __readv)                                            \
  ROW(write, __write)                                            \
  ROW(writev, __writev)                                          \
  ROW(flock, __flock)                                            \
  ROW(connect, __connect)                                        \
  ROW(recv, __recv)                                              \
  ROW(recvfrom, __recvfrom)                                      \
  ROW(recvmsg, __recvmsg)                                        \
  ROW(recvmmsg, __recvmmsg)                                      \
  ROW(send, __send)                                              \
  ROW(sendto, __sendto)                                          \
  ROW(sendmsg, __sendmsg)                                        \
  ROW(sendmmsg, __sendmmsg)                                      \
  ROW(semtimedop, __semtimedop)                                  \
  ROW(wait, __wait)                                              \
  ROW(waitpid, __waitpid)                                        \
  ROW(wait4, __wait4)                                            \
  ROW(waitid, __waitid)                                          \
  ROW(flockfile, __flockfile)                                    \
  ROW(ftrylockfile, __ftrylockfile)                              \
  ROW(funlockfile, __funlockfile)                                \
  ROW(posix_spawn, __posix_spawn)                                \
  ROW(posix_spawnp, __posix_spawnp)                              \
  ROW(execve, __execve)                                          \
  ROW(execvpe, __execvpe)                                        \
  ROW(pread64, __pread64)                                        \
  ROW(pwrite64, __pwrite64)                                      \
  ROW(pread, __pread64)                                          \
  ROW(pwrite, __pwrite64)                                        \
  ROW(accept, __libc_accept)                                     \
  ROW(sem_wait, __new_sem_wait)                                  \
  ROW(msgrcv, __libc_msgrcv)                                     \
  ROW(msgsnd, __libc_msgsnd)                                     \
  ROW(pclose, __new_pclose)                                      \
  ROW(system, __libc_system)                                     \
  ROW(popen, _IO_popen)                                          \
  ROW(sem_timedwait, ___sem_timedwait)                           \
  ROW(sem_clockwait, ___sem_clockwait)                           \
  ROW(pthread_cond_wait, ___pthread_cond_wait)                   \
  ROW(pthread_cond_timedwait, ___pthread_cond_timedwait)         \
  ROW(pthread_cond_clockwait, ___pthread_cond_clockwait)         \
  ROW(pthread_barrier_wait, ___pthread_barrier_wait)             \
  ROW(pthread_join, ___pthread_join)                             \
  ROW(pthread_once, ___pthread_once)                             \
  ROW(pthread_mutex_lock, ___pthread_mutex_lock)                 \
  ROW(pthread_mutex_timedlock, ___pthread_mutex_timedlock)       \
  ROW(pthread_mutex_clocklock, ___pthread_mutex_clocklock)       \
  ROW(pthread_mutex_trylock, ___pthread_mutex_trylock)           \
  ROW(pthread_mutex_unlock, ___pthread_mutex_unlock)             \
  ROW(pthread_rwlock_rdlock, ___pthread_rwlock_rdlock)           \
  ROW(pthread_rwlock_timedrdlock, ___pthread_rwlock_timedrdlock) \
  ROW(pthread_rwlock_clockrdlock, ___pthread_rwlock_clockrdlock) \
  ROW(pthread_rwlock_tryrdlock, ___pthread_rwlock_tryrdlock)     \
  ROW(pthread_rwlock_wrlock, ___pthread_rwlock_wrlock)           \
  ROW(pthread_rwlock_timedwrlock, ___pthread_rwlock_timedwrlock) \
  ROW(pthread_rwlock_clockwrlock, ___pthread_rwlock_clockwrlock) \
  ROW(pthread_rwlock_trywrlock, ___pthread_rwlock_trywrlock)     \
  ROW(pthread_rwlock_unlock, ___pthread_rwlock_unlock)

extern "C" [[noreturn]] void __chk_fail();

namespace tern::base::libc {

#define TERN_DECLARE(name, second_name) Word libc_##name(Word, Word, Word, Word, Word, Word, Word) asm(#second_name);
TERN_SECOND_NAMES(TERN_DECLARE)

namespace {

Word enter_kernel(Word number, Word a, Word b, Word c, Word d, Word e, Word f) {
  constexpr long kLargestError = 4095;
  const long result = raw_syscall(static_cast<long>(number), a, b, c, d, e, f);
  if (result >= 0 || result < -kLargestError) return result;
  errno = static_cast<int>(-result);
  return static_cast<Word>(-1);
}

// A cancellation point, made as glibc makes them.
template <long kNumber, bool kTakesMask = false>
Word system_call(Word a, Word b, Word c, Word d, Word e, Word f, Word /*unused*/) {
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);  // NOLINT(concurrency-thread-canceltype-asynchronous)
  const Word result = enter_kernel(kNumber, a, b, c, d, e, kTakesMask ? sizeof(uint64_t) : f);
  pthread_setcanceltype(type, nullptr);
  return result;
}

Word sleep_microseconds(Word count, Word, Word, Word, Word, Word, Word) {
  constexpr long kMillion = 1'000'000;
  const long microseconds = static_cast<useconds_t>(count);
  const timespec time{microseconds / kMillion, microseconds % kMillion * 1000};
  return libc_nanosleep(reinterpret_cast<Word>(&time), 0, 0, 0, 0, 0, 0);
}

// The kernel would write the time that is left into the caller's.
Word poll_with_mask(Word entries, Word count, Word timeout, Word mask, Word, Word, Word) {
  timespec left = timeout != 0 ? *reinterpret_cast<const timespec*>(timeout) : timespec{};
  return system_call<SYS_ppoll>(entries, count, timeout != 0 ? reinterpret_cast<Word>(&left) : 0, mask,
                                sizeof(uint64_t), 0, 0);
}

Word semaphore_operation(Word id, Word operations, Word count, Word, Word, Word, Word) {
  return libc_semtimedop(id, operations, count, 0, 0, 0, 0);
}

template <Function kExec>
Word with_environment(Word program, Word arguments, Word, Word, Word, Word, Word) {
  return kExec(program, arguments, reinterpret_cast<Word>(environ), 0, 0, 0, 0);
}

// _FORTIFY_SOURCE's form of a function has the buffer's size as a further argument, at `kRoom`.
template <Function kPlain, int kCount, int kRoom, Word kUnit = 1>
Word checked(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {
  Word all[] = {a, b, c, d, e, f, g};
  if (all[kCount] > all[kRoom] / kUnit) __chk_fail();
  for (int i = kRoom; i < 6; ++i) all[i] = all[i + 1];
  return kPlain(all[0], all[1], all[2], all[3], all[4], all[5], 0);
}

// libc.a defines the two together, and not weakly, so libc's getaddrinfo displaces the wrapper.
[[gnu::used]] constexpr auto kResolver = freeaddrinfo;

constexpr long kEpollPwait2 = 441;  // Older headers lack it.
constexpr Word kPollEntry = 8;

constexpr struct {
  const char* name;
  Function function;
} kFunctions[] = {
#define TERN_LIST(name, second_name) {#name, libc_##name},
    TERN_SECOND_NAMES(TERN_LIST)  //
    {"ppoll", poll_with_mask},
    {"usleep", sleep_microseconds},
    {"semop", semaphore_operation},
    {"execv", with_environment<libc_execve>},
    {"execvp", with_environment<libc_execvpe>},
    {"epoll_wait", system_call<SYS_epoll_wait>},
    {"epoll_pwait", system_call<SYS_epoll_pwait, true>},
    {"epoll_pwait2", system_call<kEpollPwait2, true>},
    {"accept4", system_call<SYS_accept4>},
    {"fsync", system_call<SYS_fsync>},
    {"fdatasync", system_call<SYS_fdatasync>},
    {"sendfile", system_call<SYS_sendfile>},
    {"sendfile64", system_call<SYS_sendfile>},
    {"splice", system_call<SYS_splice>},
    {"syscall", enter_kernel},
    {"getaddrinfo", enter_kernel},  // Never called: see kResolver.
    {"__poll_chk", checked<libc_poll, 1, 3, kPollEntry>},
    {"__ppoll_chk", checked<poll_with_mask, 1, 4, kPollEntry>},
    {"__read_chk", checked<libc_read, 2, 3>},
    {"__pread_chk", checked<libc_pread, 2, 4>},
    {"__pread64_chk", checked<libc_pread, 2, 4>},
    {"__recv_chk", checked<libc_recv, 2, 3>},
    {"__recvfrom_chk", checked<libc_recvfrom, 2, 3>},
};

}  // namespace
}  // namespace tern::base::libc
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-identifier-naming)

tern::base::libc::Function tern_find_in_static_libc(const char* name) {
  for (const auto& [known, function] : tern::base::libc::kFunctions) {
    if (std::strcmp(known, name) == 0) return function;
  }
  return nullptr;
}

#endif
