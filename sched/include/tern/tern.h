// Everything in tern::runtime that a program uses.
#pragma once

#if __cplusplus < 202002L
#error "Tern needs C++20: compile with -std=c++20, or link the CMake target tern::runtime"
#else

#include "tern/fwd.h"
#include "tern/gc/allocator.h"
#include "tern/gc/atomic_ptr.h"
#include "tern/gc/control.h"
#include "tern/gc/function.h"
#include "tern/gc/make.h"
#include "tern/gc/map.h"
#include "tern/gc/pool.h"
#include "tern/gc/ptr.h"
#include "tern/gc/slice.h"
#include "tern/gc/stats.h"
#include "tern/gc/string.h"
#include "tern/gc/vector.h"
#include "tern/gc/weak.h"
#include "tern/sched/cancellable_call.h"
#include "tern/sched/chan.h"
#include "tern/sched/context.h"
#include "tern/sched/err_group.h"
#include "tern/sched/errno.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/labels.h"
#include "tern/sched/local.h"
#include "tern/sched/net.h"
#include "tern/sched/net_udp.h"
#include "tern/sched/result.h"
#include "tern/sched/select.h"
#include "tern/sched/semaphore.h"
#include "tern/sched/sync.h"
#include "tern/sched/time.h"
#include "tern/sched/timer.h"
#include "tern/sched/trace.h"

#endif
