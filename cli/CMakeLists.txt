find_package(CLI11 CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)

add_executable(tern
  src/main.cc
  src/progress.cc
  src/tables.cc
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
  src/verbs/run.cc
  src/verbs/serve.cc
  src/verbs/set.cc
  src/verbs/stats.cc
  src/verbs/top.cc
  src/verbs/whatif.cc
)
target_include_directories(tern PRIVATE src)
target_link_libraries(tern PRIVATE tern_client tern_dashboards CLI11::CLI11 PkgConfig::ncursesw)
target_link_options(tern PRIVATE ${tern_export_presence})
include(GNUInstallDirs)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE to_libraries)
set_property(SOURCE src/verbs/run.cc PROPERTY COMPILE_DEFINITIONS TERN_LIBRARIES="${to_libraries}")
# Optimising the flag parser would take longer than compiling any other file, and gain nothing.
set_source_files_properties(src/main.cc PROPERTIES
  COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE"
  COMPILE_DEFINITIONS TERN_VERSION="${PROJECT_VERSION}")
