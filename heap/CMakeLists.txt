tern_module(
  src/managed/lane.cc
  src/managed/sampling.cc
  src/managed/shelf.cc
  src/managed/shelf_invariants.cc
  src/managed/slot_lanes.cc
  src/managed/sweep.cc
  src/managed/sweep_invariants.cc
  src/managed/thread_cache.cc
  src/managed/thread_cache_invariants.cc
  src/pages/address_space.cc
  src/pages/block_index.cc
  src/pages/free_runs_invariants.cc
  src/pages/page_heap.cc
  src/pages/size_class.cc
)

add_subdirectory(src/malloc)
