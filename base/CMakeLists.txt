tern_module(
  src/backtrace.cc
  src/cgroup.cc
  src/children.cc
  src/container.cc
  src/cpu_sampler.cc
  src/elf_note.cc
  src/event_log.cc
  src/fatal.cc
  src/fault_safe.cc
  src/fiber_x86_64.S
  src/frame_rules.cc
  src/handshake.cc
  src/handshake_signal.cc
  src/interrupted.cc
  src/lines.cc
  src/mappings.cc
  src/memory.cc
  src/os.cc
  src/page_faults.cc
  src/poller.cc
  src/process.cc
  src/process_copy.cc
  src/process_directories.cc
  src/runtime_thread.cc
  src/sanitizer.cc
  src/settings.cc
  src/shell.cc
  src/signal_wait.cc
  src/signals.cc
  src/sole_runtime.cc
  src/stack_memory.cc
  src/stack_table.cc
  src/stack_walk.cc
  src/thread.cc
  src/unwind_table.cc
)
tern_pure_sources(src/settings_syntax.cc)

# The C++ compiler assembles it, so that a project that adds Tern need not enable another language.
set_source_files_properties(src/fiber_x86_64.S TARGET_DIRECTORY tern_runtime PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-x;assembler-with-cpp;-Wno-unused-command-line-argument")

# GCC's libbacktrace names stack frames. Its header lies among GCC's own, which Clang must not search.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libbacktrace.a
                OUTPUT_VARIABLE libbacktrace OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET libbacktrace PARENT_PATH gcc_dir)
find_file(TERN_LIBBACKTRACE_HEADER backtrace.h HINTS ${gcc_dir}/include REQUIRED)
target_compile_definitions(tern_runtime PRIVATE TERN_LIBBACKTRACE_HEADER="${TERN_LIBBACKTRACE_HEADER}")
target_link_libraries(tern_runtime PRIVATE backtrace)
target_link_options(tern_runtime PRIVATE LINKER:--exclude-libs,libbacktrace.a)
