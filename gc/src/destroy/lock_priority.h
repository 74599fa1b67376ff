// Destructors go first at a lock once allocation has outrun them, until they have caught up.
//
// A thread that allocates under their lock cannot wait for them. If several take turns at it, destructors get one turn
// for each of the others', and in each of those any number of objects may be made.
#pragma once

namespace tern::gc {

// Before the first destructor runs.
void watch_destructors_locks();

}  // namespace tern::gc
