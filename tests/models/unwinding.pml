/* Is a suspect destroyed only once nothing can reach it? (gc/src/destroy)

   A root word in an unmanaged block leads to object 1, whose field leads to object 2. The block is shared, as by a
   shared_ptr: two dead owners and a goroutine each have a share, and whoever gives up the last one frees it. The
   goroutine's share may be one that no scan could find, such as a pointer in the kernel. A cycle records the two
   edges while all of them run. Memory is sequentially consistent: every step that matters holds a lock, or comes
   before the release of a share.

   holds: GOROUTINE
   fails: GOROUTINE NO_PIN
   fails: GOROUTINE READ_AGAIN
   fails: GOROUTINE NO_FREE_NEEDED
   holds: WEAK
   fails: WEAK WEAK_WITHOUT_LOCK
   holds: COPYING
   fails: COPYING NO_HOLD
   holds: REUSE
   fails: REUSE STALE_FREES
*/
#define ALIVE 0
#define KILLED 1
byte mark[3];
#define USE(object) assert(object == 0 || mark[object] == ALIVE)

byte word = 1;
byte field[3];
byte raw;       /* A raw member of object 1, which is recorded like a Ptr and changes without a barrier. */
byte other_word; /* In a block that is never freed. */
byte weak = 2;
byte shares = 3;

bool barrier_on;
bool published;
bool pinned[3];     /* Shaded while marking, or pinned after it. */
byte owners[3];     /* Edges that have not been released. */
byte word_edge;
byte field_edge;
byte raw_edge;
bool word_was_freed; /* By a destructor that has returned. */

#define SHADE(object) pinned[object] = pinned[object] || barrier_on
#ifdef NO_PIN
#define PIN(object) pinned[object] = pinned[object] || (barrier_on && !published)
#else
#define PIN(object) SHADE(object)
#endif

inline give_up_share(freed) {
  d_step {
    shares--;
    if
    :: shares == 0 -> word = 0;
#ifdef STALE_FREES
       freed = true
#else
       freed = barrier_on
#endif
    :: else
    fi
  }
}

/* The first handshake finds what is on a stack then. The barrier finds all that comes later. */
byte on_stack[3];

active proctype collector() {
  atomic { if :: other_word = 2 :: skip fi; field[1] = 2 }
  d_step { barrier_on = true; SHADE(on_stack[0]); SHADE(on_stack[1]); SHADE(on_stack[2]) }
  d_step { word_edge = word; owners[word_edge]++ }
  d_step { field_edge = field[1]; owners[field_edge]++ }
  d_step { raw_edge = raw; owners[raw_edge]++ }
  owners[other_word]++;
  published = true
}

active [2] proctype destructor() {
  bool freed;
  byte held;
  field[1] == 2;
#ifdef COPYING
  /* It copies the Ptr to its own stack, gives up its share, and goes on using the copy. */
  on_stack[_pid] = word;
  d_step {
#ifndef NO_HOLD
    if
    :: published -> held = on_stack[_pid]; owners[held]++
    :: else -> PIN(on_stack[_pid])
    fi
#else
    skip
#endif
  }
#endif
  give_up_share(freed);
  USE(on_stack[_pid]);
  d_step { on_stack[_pid] = 0; owners[held] = owners[held] - (held != 0); word_was_freed = word_was_freed || freed }
}

active proctype goroutine() {
  byte loaded;
  bool unused;
  field[1] == 2;
#ifdef GOROUTINE
  do
  :: d_step { on_stack[0] = word }; PIN(on_stack[0])
  :: d_step { word == 1 && field[1] != 0 -> on_stack[0] = field[1] }; PIN(on_stack[0])
  :: d_step { word == 1 -> raw = 2 - raw }
  :: d_step { word == 1 -> on_stack[0] = 0 }
  :: USE(word); USE(on_stack[0])
  :: break
  od;
#endif
  give_up_share(unused);
#ifdef WEAK
#ifdef WEAK_WITHOUT_LOCK
  loaded = weak;
  d_step { on_stack[0] = loaded; PIN(loaded) }
#else
  d_step { on_stack[0] = weak; PIN(weak) }
#endif
#endif
#ifdef REUSE
  /* malloc hands the freed block out again, and a Ptr is stored in the same word. */
  if
  :: d_step { shares == 0 && field_edge == 0 -> word = 1; PIN(1) }
  :: skip
  fi;
  end_reuse: do :: USE(word) od
#else
  end_use: do :: USE(on_stack[0]); USE(other_word) od
#endif
}

/* Each step holds the graph's lock. */
active proctype unwinder() {
  bool released[3];
  published;
end:
  do
#ifdef NO_FREE_NEEDED
  :: d_step { word_edge != 0 -> owners[word_edge]--; word_edge = 0; released[1] = true }
#endif
  :: d_step { word_was_freed && word_edge != 0 -> owners[word_edge]--; word_edge = 0; released[1] = true }
  :: d_step { released[1] && mark[1] == ALIVE && owners[1] == 0 && !pinned[1] -> mark[1] = KILLED }
  :: d_step {
       mark[1] == KILLED && !released[2] -> released[2] = true;
#ifdef READ_AGAIN
       owners[raw]--;
#else
       owners[raw_edge]--;
#endif
       owners[field_edge]--
     }
  :: d_step { released[2] && mark[2] == ALIVE && owners[2] == 0 && !pinned[2] -> mark[2] = KILLED; weak = 0 }
  od
}
