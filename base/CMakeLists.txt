tern_module(
  src/fatal.cc
  src/os.cc
  src/thread.cc
)
