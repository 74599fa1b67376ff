#pragma once

namespace tern::gc {

// While finishing: empties the handles of unmarked objects, and keeps the other handles alive.
void clear_weak_handles(bool minor);

}  // namespace tern::gc
