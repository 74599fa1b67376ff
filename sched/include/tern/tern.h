// Everything in tern::runtime that a program uses.
#pragma once

#include "tern/gc/control.h"
#include "tern/gc/make.h"
#include "tern/gc/ptr.h"
#include "tern/gc/stats.h"
#include "tern/sched/chan.h"
#include "tern/sched/context.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/net.h"
#include "tern/sched/result.h"
#include "tern/sched/select.h"
#include "tern/sched/sync.h"
#include "tern/sched/time.h"
#include "tern/sched/timer.h"
