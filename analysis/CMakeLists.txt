find_package(PkgConfig REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

add_library(tern_analysis STATIC
  src/graph/analyse.cc
  src/graph/attribution.cc
  src/graph/builder.cc
  src/graph/debug_info.cc
  src/graph/dominators.cc
  src/graph/faults.cc
  src/graph/load.cc
  src/graph/member_namer.cc
  src/graph/names.cc
  src/graph/paths.cc
  src/graph/queries.cc
  src/graph/reach.cc
  src/judge/gauges.cc
  src/judge/growth.cc
  src/judge/judge.cc
  src/judge/site_namer.cc
  src/judge/strain.cc
  src/judge/suspects.cc
  src/judge/trend.cc
  src/ledger_rows.cc
  src/postmortem.cc
  src/profile_top.cc
  src/sites.cc
  src/spelling.cc
  src/whatif.cc
  src/workload.cc
)
target_include_directories(tern_analysis PUBLIC include PRIVATE src)
target_link_libraries(tern_analysis PUBLIC tern_command_codecs tern_pure PRIVATE PkgConfig::libdw)
