tern_module(
  src/libc/children.cc
  src/libc/next.cc
  src/libc/waits.cc
  src/libc/wrappers.cc
  src/os/elf_note.cc
  src/os/fatal.cc
  src/os/fault_safe.cc
  src/os/fault_signals.cc
  src/os/loaded_files.cc
  src/os/mappings.cc
  src/os/memory.cc
  src/os/os.cc
  src/os/poller.cc
  src/os/sanitizer.cc
  src/os/sole_runtime.cc
  src/os/stack_memory.cc
  src/os/vector_registers.cc
  src/os/word_filter.cc
  src/process/cgroup.cc
  src/process/limits.cc
  src/process/lines.cc
  src/process/process.cc
  src/process/process_copy.cc
  src/process/process_directories.cc
  src/process/settings.cc
  src/symbols/debug_info.cc
  src/symbols/elf_file.cc
  src/symbols/symbolizer.cc
  src/threads/fiber_x86_64.S
  src/threads/handshake.cc
  src/threads/handshake_signal.cc
  src/threads/interrupted.cc
  src/threads/roster.cc
  src/threads/runtime_thread.cc
  src/threads/signal_mask.cc
  src/threads/thread.cc
  src/tracing/backtrace.cc
  src/tracing/cpu_sampler.cc
  src/tracing/event_log.cc
  src/tracing/frame_rules.cc
  src/tracing/stack_table.cc
  src/tracing/stack_walk.cc
  src/tracing/unwind_table.cc
)
tern_pure_sources(src/process/settings_syntax.cc)

# Wrappers have one signature for all functions, which must not be compared with the real ones.
set_source_files_properties(src/libc/children.cc src/libc/waits.cc src/libc/wrappers.cc
  TARGET_DIRECTORY tern_runtime PROPERTIES
  COMPILE_OPTIONS "-fno-lto;-fno-sanitize=all")

if(NOT BUILD_SHARED_LIBS)
  # With the wrappers, because mold would prefer some of libc.a's functions to weak ones in another archive.
  tern_static_link_library(tern_runtime_static runtime src/libc/static_link.cc src/libc/wrappers.cc)
  target_include_directories(tern_runtime_static PRIVATE include src)
  target_link_options(tern_runtime INTERFACE LINKER:--push-state,--whole-archive,-ltern_runtime_static,--pop-state)
endif()

# The C++ compiler assembles it, so that a project that adds Tern need not enable another language.
set_source_files_properties(src/threads/fiber_x86_64.S TARGET_DIRECTORY tern_runtime PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-x;assembler-with-cpp;-Wno-unused-command-line-argument")

# elfutils names stack frames. A link with -static also needs what libelf decompresses with, which varies by release.
# Before glibc 2.34, dlsym and timer_create have libraries of their own.
find_package(PkgConfig REQUIRED)
pkg_check_modules(TERN_LIBELF QUIET libelf)
find_file(TERN_LIBDW_HEADER elfutils/libdw.h HINTS ${TERN_LIBELF_INCLUDEDIR})
if(NOT TERN_LIBELF_FOUND OR NOT TERN_LIBDW_HEADER)
  message(FATAL_ERROR "Tern needs elfutils' libdw: libdw-dev on Debian, elfutils-devel on RHEL and Amazon Linux")
endif()
set(libraries dw ${TERN_LIBELF_STATIC_LIBRARIES} dl rt)
target_include_directories(tern_runtime SYSTEM PRIVATE ${TERN_LIBELF_INCLUDE_DIRS})
target_link_libraries(tern_runtime PRIVATE ${libraries})
target_link_directories(tern_runtime PUBLIC $<BUILD_INTERFACE:${TERN_LIBELF_LIBRARY_DIRS}>)
list(TRANSFORM libraries PREPEND -l)
set_target_properties(tern_runtime PROPERTIES TERN_LINK_FLAGS "${libraries}")
