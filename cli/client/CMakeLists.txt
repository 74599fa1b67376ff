# A module of its own, below both of its users: the verbs, and the dashboard's server, which `tern serve` starts.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent)

add_library(tern_client STATIC
  src/client.cc
  src/history_source.cc
  src/snapshot_source.cc
  src/target.cc
  src/watcher.cc
)
target_include_directories(tern_client PUBLIC include)
target_link_libraries(tern_client PUBLIC tern_analysis PkgConfig::libevent Threads::Threads)
