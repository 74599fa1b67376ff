// Which lock guards what, in the form that Clang's -Wthread-safety checks.
#pragma once

#ifdef __clang__
#define TERN_ANNOTATE(annotation) __attribute__((annotation))
#else
#define TERN_ANNOTATE(annotation)
#endif

#define TERN_LOCK_TYPE TERN_ANNOTATE(capability("mutex"))
#define TERN_GUARD_TYPE TERN_ANNOTATE(scoped_lockable)
#define TERN_GUARDED_BY(lock) TERN_ANNOTATE(guarded_by(lock))
#define TERN_REQUIRES(...) TERN_ANNOTATE(requires_capability(__VA_ARGS__))
#define TERN_ACQUIRES(...) TERN_ANNOTATE(acquire_capability(__VA_ARGS__))
#define TERN_TRIES_TO_ACQUIRE TERN_ANNOTATE(try_acquire_capability(true))
#define TERN_RELEASES(...) TERN_ANNOTATE(release_capability(__VA_ARGS__))
// For a function whose locking the analysis cannot follow. Say why beside it.
#define TERN_UNCHECKED_LOCKING TERN_ANNOTATE(no_thread_safety_analysis)
