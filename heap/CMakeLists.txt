tern_module(
  src/address_space.cc
  src/census.cc
  src/lane.cc
  src/page_heap.cc
  src/sampling.cc
  src/size_class.cc
  src/sweep.cc
  src/thread_cache.cc
)

add_subdirectory(src/malloc)
