/* Does marking end only when all that can be reached is marked? Two goroutines share a local, as with [&], during one
   full cycle (gc/src/mark/cycle.cc, stacks.cc, weak.cc). With FIELDS they link objects, with WEAK they lock a Weak, and with
   MIGRATION they park and change threads. All three at once have 12 million states, which is too many for each run.
   With RELAXED the cycle begins with a relaxed barrier.
   Memory is sequentially consistent: remembering.pml has the store buffers.

   holds: FIELDS
   fails: FIELDS NO_BARRIER
   fails: FIELDS NO_CLOSING_ROUND
   holds: FIELDS RELAXED
   holds: WEAK MIGRATION RELAXED
   fails: WEAK MIGRATION RELAXED NO_TIGHTENING_ROUND
   holds: WEAK MIGRATION
   fails: WEAK NO_VETO_IN_LOCK
   fails: MIGRATION NO_SCAN_ON_RESUME
   fails: MIGRATION NO_RESCAN_OF_PARKED
*/
#include "objects.pml"

#define IDLE 0
#define MARKING 1
#define CLOSING 2
#define FINISHING 3
byte phase;
bool relaxed;
#define IS_MARKING (phase == MARKING || phase == CLOSING)

byte field[OBJECTS + 1];
byte weak = 1;
byte work; /* The pool: a bit for each object to mark and trace. */

#define PARKED 2
byte reg[2];   /* A raw pointer or a register: no barrier. */
byte slot;     /* A Ptr on goroutine 0's stack. */
byte thread_of[2];
byte ran_in[2]; /* StackRoot::round_, as an age: 0 is this round, and 2 any before the last. */

#define RUNNING (thread_of[me] != PARKED)

byte answered[2]; /* Thread::round, likewise. */
byte shaded[2];
bool in_runtime[2];

#define VETO_IF(condition) phase = ((condition) && phase == CLOSING -> MARKING : phase)

#define TO_SHADE(object) (UNMARKED(object) -> BIT(object) : 0)
#define ON_STACK(g) (TO_SHADE(reg[g]) | (g == 0 -> TO_SHADE(slot) : 0))
#define STILL_UNMARKED (TO_SHADE(1) | TO_SHADE(2))

#define put(objects) VETO_IF(objects); work = work | (objects)
#define push(objects) VETO_IF(objects); shaded[thread_of[me]] = shaded[thread_of[me]] | (objects)

/* The store is a step of its own, so a handshake may come between the two. */
inline barrier(is_own_stack) {
#ifdef NO_BARRIER
  skip
#else
  d_step { push((IS_MARKING && !(relaxed && is_own_stack) -> TO_SHADE(reg[me]) : 0)) }
#endif
}

inline lock_weak() {
  d_step {
    RUNNING && weak && reg[me] != weak && (phase != FINISHING || !UNMARKED(weak));
    in_runtime[thread_of[me]] = true;
#ifndef NO_VETO_IN_LOCK
    VETO_IF(UNMARKED(weak))
#endif
  };
  reg[me] = weak;
  barrier(true);
  in_runtime[thread_of[me]] = false
}

inline resume(thread) {
  thread_of[me] = thread;
#ifndef NO_SCAN_ON_RESUME
  push((ran_in[me] != answered[thread] && IS_MARKING && answered[thread] == 0 -> ON_STACK(me) : 0));
#endif
  ran_in[me] = answered[thread]
}

proctype Goroutine(byte me) {
end:
  do
  :: d_step { RUNNING && reg[me] != slot; reg[me] = slot }
  :: d_step { RUNNING && reg[me]; reg[me] = field[reg[me]] }
  :: d_step { RUNNING && slot != reg[me]; slot = reg[me] }; barrier(me == 0)
#ifdef FIELDS
  :: d_step { RUNNING && reg[me] && field[reg[me]]; field[reg[me]] = 0 }
  :: d_step { RUNNING && slot && reg[me] && field[slot] != reg[me]; field[slot] = reg[me] }; barrier(false)
  :: d_step { RUNNING && allocated < OBJECTS; allocate(reg[me]) }
#endif
#ifdef WEAK
  :: lock_weak()
#endif
#ifdef MIGRATION
  :: d_step { RUNNING; thread_of[me] = PARKED }
  :: d_step { !RUNNING && thread_of[1 - me] != 0; resume(0) }
  :: d_step { !RUNNING && thread_of[1 - me] != 1; resume(1) }
#endif
  od
}

inline begin_round() {
  ran_in[0] = (ran_in[0] -> 2 : 1);
  ran_in[1] = (ran_in[1] -> 2 : 1);
  answered[0] = 1;
  answered[1] = 1
}

inline handshake(thread) {
  d_step {
    !in_runtime[thread];
    if
    :: thread_of[0] == thread -> put(ON_STACK(0)); ran_in[0] = 0
    :: thread_of[1] == thread -> put(ON_STACK(1)); ran_in[1] = 0
    :: else
    fi;
    put(shaded[thread] & STILL_UNMARKED);
    shaded[thread] = 0;
    answered[thread] = 0
  }
}

inline scan_parked(g, age) {
  d_step { put((ran_in[g] != 0 && ran_in[g] <= age -> ON_STACK(g) : 0)) }
}

inline mark_and_scan(object) {
  d_step { work & BIT(object); mark[object] = MARKED };
  d_step { work = work & ~BIT(object) | TO_SHADE(field[object]) }
}

#define SAFE(object) (INTACT(object) && INTACT(field[object]))

init {
  atomic { allocate(reg[0]); thread_of[1] = 1; run Goroutine(0); run Goroutine(1) };
#ifdef RELAXED
  relaxed = true;
#endif
  d_step { begin_round(); phase = MARKING; black = true };
  handshake(0);
  handshake(1);
  scan_parked(0, 2);
  scan_parked(1, 2);
  do
  :: mark_and_scan(1)
  :: mark_and_scan(2)
  :: d_step { !work && relaxed; relaxed = false };
#ifndef NO_TIGHTENING_ROUND
     d_step { begin_round() };
     handshake(0);
     handshake(1);
     scan_parked(0, 1);
     scan_parked(1, 1)
#endif
  :: d_step { !work && !relaxed; phase = CLOSING };
#ifndef NO_CLOSING_ROUND
     d_step { begin_round() };
     handshake(0);
     handshake(1);
#ifndef NO_RESCAN_OF_PARKED
     scan_parked(0, 1);
     scan_parked(1, 1);
#endif
#endif
     if
     :: d_step { phase == CLOSING; phase = FINISHING }; break
     :: else
     fi
  od;
  weak = (UNMARKED(weak) -> 0 : weak);
  d_step {
    !in_runtime[0] && !in_runtime[1];
    sweep_one(1);
    sweep_one(2);
    assert(SAFE(reg[0]) && SAFE(reg[1]) && SAFE(slot))
  }
}
