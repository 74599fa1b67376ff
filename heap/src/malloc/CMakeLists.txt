include_directories(..)
set(sources allocator.cc block_cache.cc block_cache_invariants.cc extensions.cc overrides.cc scavenger.cc shard.cc
  shard_invariants.cc slab_invariants.cc statistics.cc)

# tern::malloc shares the runtime's page heap.
add_library(tern_malloc STATIC ${sources} new_failure.cc)
add_library(tern::malloc ALIAS tern_malloc)
target_link_libraries(tern_malloc PUBLIC tern_runtime)
# A hidden copy of an inline variable would not be the one that a shared runtime sets.
target_compile_options(tern_malloc PRIVATE -fvisibility=$<IF:$<BOOL:${BUILD_SHARED_LIBS}>,protected,hidden>)
# Even a program that never names malloc gets Tern's. mold prefers libc's malloc to a weak one, but not its calloc.
target_link_options(tern_malloc INTERFACE LINKER:--undefined=malloc,--undefined=calloc)
# The runtime must come later on the link line, in whichever order a program names the two: see overrides.cc.
set_target_properties(tern_malloc PROPERTIES INTERFACE_LINK_LIBRARIES_DIRECT_EXCLUDE tern_runtime)
# Compilers invent calls to malloc and calloc after link-time optimisation has decided what to keep.
set_target_properties(tern_malloc PROPERTIES
  EXPORT_NAME malloc POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)

# See overrides.cc.
tern_static_link_library(tern_malloc_static malloc glibc_names.cc overrides.cc)
target_link_libraries(tern_malloc_static PRIVATE tern_runtime)
target_compile_definitions(tern_malloc_static PRIVATE TERN_MALLOC_STATIC)
target_link_options(tern_malloc INTERFACE -ltern_malloc_static)

# libtern_malloc.so has a page heap of its own, and needs only libc: optimised, its code has no call to libstdc++ left.
set(base ${PROJECT_SOURCE_DIR}/base)
add_library(tern_malloc_preload SHARED ${sources} new_failure_preload.cc ../pages/address_space.cc
  ../pages/free_runs_invariants.cc ../pages/page_heap.cc
  ${base}/src/os/fatal.cc ${base}/src/os/mappings.cc ${base}/src/os/memory.cc ${base}/src/os/os.cc
  ${base}/src/process/settings.cc ${base}/src/process/settings_syntax.cc)
target_sources(tern_malloc_preload PRIVATE load_agent.cc)
target_include_directories(tern_malloc_preload PRIVATE ${base}/include ${base}/src ../../include)
target_compile_definitions(tern_malloc_preload PRIVATE TERN_MALLOC_ALONE $<$<BOOL:${TERN_CHECKED}>:TERN_CHECKED>)
target_compile_options(tern_malloc_preload PRIVATE -fvisibility=hidden -fno-plt -fno-exceptions -fno-threadsafe-statics
  -ffunction-sections -fdata-sections -fno-sanitize=all -O2 -U_GLIBCXX_ASSERTIONS)
target_link_options(tern_malloc_preload PRIVATE -fno-sanitize=all -nodefaultlibs
  LINKER:--gc-sections,-z,defs,-z,now,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(tern_malloc_preload PRIVATE dl pthread c gcc)
set_target_properties(tern_malloc_preload PROPERTIES
  OUTPUT_NAME tern_malloc EXPORT_NAME malloc_preload LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map INTERPROCEDURAL_OPTIMIZATION OFF)
