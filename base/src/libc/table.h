// The functions of the C library that Tern wraps. Each wrapper is weak, and forwards to the next definition.
//
// A row gives the name, and what the wrapper does around the call:
//   waits      Counts as blocking(): no signal of Tern's ends it, and the processor may move on. See waits.h.
//   sleeps     The same, for a wait that ends by itself.
//   uses_socket, polls                    Like waits, unless the socket is non-blocking or the timeout is zero.
//   jumps      Ends the waits that a signal handler jumps out of.
//   queues_for                            As takes, but destructors that have fallen behind go first.
//   takes, tries, gives_up, runs_once     Keep count of the locks that a goroutine holds. See locks.h.
//   spawns, runs_shell, execs             Give a new program the limit on open files that Tern found. See children.h.
//
// static_link.cc needs a line for each row.
#pragma once

#define TERN_WRAPPED_LIBC(ROW)                      \
  ROW(sleep, sleeps)                                \
  ROW(usleep, sleeps)                               \
  ROW(nanosleep, sleeps)                            \
  ROW(clock_nanosleep, sleeps)                      \
  ROW(thrd_sleep, sleeps)                           \
  ROW(pause, waits)                                 \
  ROW(sigsuspend, waits)                            \
  ROW(sigwait, waits)                               \
  ROW(sigwaitinfo, waits)                           \
  ROW(sigtimedwait, waits)                          \
  ROW(poll, polls)                                  \
  ROW(__poll_chk, polls)                            \
  ROW(ppoll, waits)                                 \
  ROW(__ppoll_chk, waits)                           \
  ROW(select, waits)                                \
  ROW(pselect, waits)                               \
  ROW(epoll_wait, waits)                            \
  ROW(epoll_pwait, waits)                           \
  ROW(epoll_pwait2, waits)                          \
  ROW(read, waits)                                  \
  ROW(__read_chk, waits)                            \
  ROW(readv, waits)                                 \
  ROW(pread, waits)                                 \
  ROW(pread64, waits)                               \
  ROW(__pread_chk, waits)                           \
  ROW(__pread64_chk, waits)                         \
  ROW(write, waits)                                 \
  ROW(writev, waits)                                \
  ROW(pwrite, waits)                                \
  ROW(pwrite64, waits)                              \
  ROW(fsync, waits)                                 \
  ROW(fdatasync, waits)                             \
  ROW(flock, waits)                                 \
  ROW(accept, waits)                                \
  ROW(accept4, waits)                               \
  ROW(connect, uses_socket)                         \
  ROW(recv, uses_socket)                            \
  ROW(__recv_chk, uses_socket)                      \
  ROW(recvfrom, uses_socket)                        \
  ROW(__recvfrom_chk, uses_socket)                  \
  ROW(recvmsg, uses_socket)                         \
  ROW(recvmmsg, uses_socket)                        \
  ROW(send, uses_socket)                            \
  ROW(sendto, uses_socket)                          \
  ROW(sendmsg, uses_socket)                         \
  ROW(sendmmsg, uses_socket)                        \
  ROW(sendfile, waits)                              \
  ROW(sendfile64, waits)                            \
  ROW(splice, waits)                                \
  ROW(getaddrinfo, waits)                           \
  ROW(sem_wait, waits)                              \
  ROW(sem_timedwait, waits)                         \
  ROW(sem_clockwait, waits)                         \
  ROW(semop, waits)                                 \
  ROW(semtimedop, waits)                            \
  ROW(msgrcv, waits)                                \
  ROW(msgsnd, waits)                                \
  ROW(pthread_cond_wait, waits)                     \
  ROW(pthread_cond_timedwait, waits)                \
  ROW(pthread_cond_clockwait, waits)                \
  ROW(pthread_barrier_wait, waits)                  \
  ROW(pthread_join, waits)                          \
  ROW(wait, waits)                                  \
  ROW(waitpid, waits)                               \
  ROW(wait4, waits)                                 \
  ROW(waitid, waits)                                \
  ROW(pclose, waits)                                \
  ROW(pthread_mutex_lock, queues_for<Mutex>)        \
  ROW(pthread_mutex_timedlock, takes<Mutex>)        \
  ROW(pthread_mutex_clocklock, takes<Mutex>)        \
  ROW(pthread_mutex_trylock, tries<Mutex>)          \
  ROW(pthread_mutex_unlock, gives_up<Mutex>)        \
  ROW(pthread_rwlock_rdlock, queues_for<ReadLock>)  \
  ROW(pthread_rwlock_timedrdlock, takes<ReadLock>)  \
  ROW(pthread_rwlock_clockrdlock, takes<ReadLock>)  \
  ROW(pthread_rwlock_tryrdlock, tries<ReadLock>)    \
  ROW(pthread_rwlock_wrlock, queues_for<WriteLock>) \
  ROW(pthread_rwlock_timedwrlock, takes<WriteLock>) \
  ROW(pthread_rwlock_clockwrlock, takes<WriteLock>) \
  ROW(pthread_rwlock_trywrlock, tries<WriteLock>)   \
  ROW(pthread_rwlock_unlock, gives_up<RwLock>)      \
  ROW(flockfile, takes<Stream>)                     \
  ROW(ftrylockfile, tries<TriedStream>)             \
  ROW(funlockfile, gives_up<Stream>)                \
  ROW(pthread_once, runs_once)                      \
  ROW(posix_spawn, spawns)                          \
  ROW(posix_spawnp, spawns)                         \
  ROW(system, runs_shell)                           \
  ROW(popen, runs_shell)                            \
  ROW(execve, execs)                                \
  ROW(execv, execs)                                 \
  ROW(execvp, execs)                                \
  ROW(execvpe, execs)                               \
  ROW(longjmp, jumps)                               \
  ROW(_longjmp, jumps)                              \
  ROW(siglongjmp, jumps)                            \
  ROW(__longjmp_chk, jumps)                         \
  ROW(syscall, may_wait)
