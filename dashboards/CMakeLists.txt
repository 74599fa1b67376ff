find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent)
pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)
find_package(SQLite3 3.37 REQUIRED)
find_program(TERN_NPM npm REQUIRED)

# The page. Only node_modules is written to the source tree.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/page)
add_custom_command(
  OUTPUT ${page}/node_modules/.package-lock.json
  COMMAND ${TERN_NPM} ci --ignore-scripts --loglevel=error
  DEPENDS page/package-lock.json
  WORKING_DIRECTORY ${page}
  COMMENT "Installing the page's packages"
  VERBATIM)
add_custom_target(tern_page_packages DEPENDS ${page}/node_modules/.package-lock.json)

file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS page/src/*)
add_custom_command(
  OUTPUT assets.cc
  COMMAND ${TERN_NPM} run -s bundle -- --outdir=${CMAKE_CURRENT_BINARY_DIR}/page
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/page -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/assets.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS tern_page_packages ${page_sources} page/package.json page/package-lock.json embed.cmake
  WORKING_DIRECTORY ${page}
  COMMENT "Bundling the page"
  VERBATIM)

# What is concluded from a history. It calls no agent, so tests and the fuzzer link it alone.
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)
add_library(tern_analysis STATIC
  src/analysis/doctor.cc
  src/analysis/ledger.cc
  src/analysis/postmortem.cc
  src/analysis/sites.cc
  src/analysis/spelling.cc
  src/analysis/whatif.cc
  src/analysis/workload.cc
  src/display.cc
)
target_include_directories(tern_analysis PUBLIC src)
target_link_libraries(tern_analysis PUBLIC tern::agent tern_proto PRIVATE PkgConfig::libdw)

# All of the command but its flag parser, so that tests and fuzzers can link it.
add_library(tern_command STATIC
  src/analysis/source.cc
  src/client.cc
  src/heap/members.cc
  src/heap/sources.cc
  src/json.cc
  src/progress.cc
  src/target.cc
  src/terminal.cc
  src/verb.cc
  src/verbs/doctor.cc
  src/verbs/gc.cc
  src/verbs/gctrace.cc
  src/verbs/heap.cc
  src/verbs/postmortem.cc
  src/verbs/profile.cc
  src/verbs/ps.cc
  src/verbs/rss.cc
  src/verbs/serve.cc
  src/verbs/set.cc
  src/verbs/stats.cc
  src/verbs/top.cc
  src/verbs/whatif.cc
  src/watcher.cc
  src/web/access.cc
  src/web/api.cc
  src/web/assets.cc
  src/web/errands.cc
  src/web/feed.cc
  src/web/flame.cc
  src/web/fleet.cc
  src/web/http.cc
  src/web/member.cc
  src/web/metrics.cc
  src/web/pprof.cc
  ${CMAKE_CURRENT_BINARY_DIR}/assets.cc
)
target_link_libraries(tern_command PUBLIC tern_heap_graph tern_history
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libevent PkgConfig::ncursesw)

# Apart, so that tests can link it.
add_library(tern_history STATIC src/web/history.cc src/web/points.cc src/web/store.cc)
target_link_libraries(tern_history PUBLIC tern_analysis SQLite::SQLite3)

add_executable(tern src/main.cc)
target_link_libraries(tern PRIVATE tern_command CLI11::CLI11)
# Optimising the flag parser would take longer than compiling any other file, and gain nothing.
set_source_files_properties(src/main.cc PROPERTIES
  COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE"
  COMPILE_DEFINITIONS TERN_VERSION="${PROJECT_VERSION}")

# The analyses of heap snapshots. They call no agent, so tests and the fuzzer link them alone.
pkg_check_modules(snapshot_libraries REQUIRED IMPORTED_TARGET libdw libzstd)
add_library(tern_heap_graph STATIC
  src/heap/analyse.cc
  src/heap/builder.cc
  src/heap/debug_info.cc
  src/heap/dominators.cc
  src/heap/faults.cc
  src/heap/file.cc
  src/heap/names.cc
  src/heap/paths.cc
  src/heap/queries.cc
  src/heap/reach.cc
)
target_link_libraries(tern_heap_graph PUBLIC tern_analysis PRIVATE PkgConfig::snapshot_libraries)
