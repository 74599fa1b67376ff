/* Does a later cycle find each Ptr that was stored? Two threads with x86's store buffers write to one card while a few
   cycles run. The card is an old object's (heap/cards.h, gc/src/roots/cards.cc), or with UNMANAGED a malloc block's
   (gc/src/roots/unmanaged_roots.cc). Shading, and the end of marking, are in marking.pml.

   holds:
   fails: ONLY_CURRENT_STAMP
   fails: NO_STAMP_RECHECK
   fails: NO_FENCE_AFTER_STAMP
   holds: UNMANAGED
   fails: UNMANAGED NO_RECENT_STATE
   fails: UNMANAGED NO_RESTORE
   fails: UNMANAGED BIT_BEFORE_CARD
*/
#include "objects.pml"

#ifdef UNMANAGED
#define CYCLES 4
#else
#define CYCLES 2
#endif

/* Memory. Each thread stores to a slot of its own. */
#define SLOT(thread) (thread)
#define CARD 2
#ifdef UNMANAGED
byte memory[3] = { 0, 0, 1 };
#else
byte memory[3];
#endif

/* The collector's stores are all sequentially consistent, so only the threads have buffers. */
chan buffer[2] = [3] of { byte, byte };
byte newest_card[2];
#define MY_CARD (buffer[me]??[CARD, _] -> newest_card[me] : memory[CARD])

active proctype Hardware() {
  byte address, value;
end:
  do
  :: d_step { buffer[0]?address, value; memory[address] = value; address = 0; value = 0 }
  :: d_step { buffer[1]?address, value; memory[address] = value; address = 0; value = 0 }
  od
}

byte reg[2];
byte stored[2];    /* What each thread last put in its slot. */
bool in_runtime[2]; /* Handshakes wait for it. */

inline shade(object) {
  if
  :: UNMARKED(object) -> mark[object] = MARKED
  :: else
  fi
}

#ifdef UNMANAGED

#define CLEAN 0
#define WRITTEN 1
#define RECENT 2
#define HELD 3
byte bits = BIT(0); /* Slot 0 has held a Ptr before, which leaves a card to retire. */

inline set_card() {
  if
  :: MY_CARD != WRITTEN -> d_step { empty(buffer[me]); memory[CARD] = WRITTEN }
  :: else
  fi
}

inline set_bit() {
  if
  :: !(bits & BIT(me)) -> d_step { empty(buffer[me]); bits = bits | BIT(me) }
  :: else
  fi
}

inline remember() {
  if
  :: MY_CARD == WRITTEN -> seen = bits & BIT(me)
  :: else
  fi;
  if
  :: d_step { seen; seen = 0 }
  :: else ->
    in_runtime[me] = true;
#ifdef BIT_BEFORE_CARD
    set_bit(); set_card()
#else
    set_card(); set_bit()
#endif
  fi
}

inline change_card(from, to, changed) {
  d_step { changed = memory[CARD] == from; memory[CARD] = (changed -> to : memory[CARD]) }
}

inline read_root(thread) {
  d_step {
    if
    :: (vacant & BIT(thread)) && memory[SLOT(thread)] -> shade(memory[SLOT(thread)]); vacant = vacant & ~BIT(thread)
    :: else
    fi
  }
}

inline scan_card() {
  found = memory[CARD];
  if
#ifdef NO_RECENT_STATE
  :: found == WRITTEN -> change_card(found, HELD, unwritten)
#else
  :: found == WRITTEN || found == RECENT -> change_card(found, found + 1, unwritten)
#endif
  :: else
  fi;
  if
  :: found == CLEAN || (found == HELD && minor)
  :: else ->
    vacant = bits;
    read_root(0);
    read_root(1);
    if
    :: found == HELD ->
      d_step { before = bits; bits = bits & ~vacant };
      change_card(HELD, ((before & ~vacant) -> HELD : CLEAN), unwritten);
#ifndef NO_RESTORE
      bits = bits | (unwritten -> 0 : before & vacant)
#endif
    :: else
    fi
  fi;
  d_step { found = 0; vacant = 0; before = 0; unwritten = 0 }
}

#else

#define NO_CARD 255
byte stamp = 2;
byte quiet_card = 2;

inline stamp_card() {
  seen = stamp;
  do
  :: if
     :: MY_CARD != seen -> d_step { buffer[me]!CARD, seen; newest_card[me] = seen }
     :: else
     fi;
#ifdef NO_STAMP_RECHECK
     break
#else
     if
     :: d_step { stamp != seen; seen = stamp }
     :: else -> break
     fi
#endif
  od
}

inline remember() {
  seen = MY_CARD;
  if
  :: seen == quiet_card
  :: else -> in_runtime[me] = true; stamp_card()
  fi;
  seen = 0
}

inline scan_card() {
  if
#ifdef ONLY_CURRENT_STAMP
  :: minor && memory[CARD] != stamp
#else
  :: minor && memory[CARD] != stamp && memory[CARD] != stamp - 1
#endif
  :: else -> d_step { shade(memory[SLOT(0)]) }; d_step { shade(memory[SLOT(1)]) }
  fi
}

#endif

active [2] proctype Thread() {
  byte me = _pid - 1;
  byte seen;
  d_step { allocate(reg[me]) };
  d_step { buffer[me]!SLOT(me), reg[me]; stored[me] = reg[me] };
  remember();
  d_step { in_runtime[me] = false; reg[me] = 0 }
}

inline handshake(thread) {
  d_step { !in_runtime[thread] && empty(buffer[thread]); shade(reg[thread]) }
}

active proctype Collector() {
  byte cycles, found, vacant, before;
  bool minor, unwritten;
  do
  :: cycles < CYCLES ->
    if
    :: minor = true
    :: d_step {
        minor = false;
        mark[1] = (mark[1] == MARKED -> YOUNG : mark[1]);
        mark[2] = (mark[2] == MARKED -> YOUNG : mark[2])
      }
    fi;
#ifndef UNMANAGED
    quiet_card = NO_CARD;
    stamp++;
#endif
#ifndef NO_FENCE_AFTER_STAMP
    empty(buffer[0]);
    empty(buffer[1]);
#endif
    black = true;
    handshake(0);
    handshake(1);
    scan_card();
    handshake(0);
    handshake(1);
#ifndef UNMANAGED
    quiet_card = stamp;
#endif
    d_step {
      black = false;
      sweep_one(1);
      sweep_one(2);
      assert(INTACT(stored[0]) && INTACT(stored[1]) && INTACT(reg[0]) && INTACT(reg[1]));
      cycles++
    }
  :: else -> break
  od
}
