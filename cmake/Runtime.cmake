# tern::runtime is one library. Each module from base/ to sched/ adds its part with tern_module().
find_package(Threads REQUIRED)

add_library(tern_runtime)
add_library(tern::runtime ALIAS tern_runtime)
set_target_properties(tern_runtime PROPERTIES
  EXPORT_NAME runtime POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION} SOVERSION ${abi_version} DEFINE_SYMBOL "")
target_compile_features(tern_runtime PUBLIC cxx_std_20)
target_link_libraries(tern_runtime PUBLIC Threads::Threads)
# A large frame must touch each page in turn, or it could step over a goroutine stack's guard.
target_compile_options(tern_runtime PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>)
target_compile_options(tern_runtime PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
# Binding a call on its first use takes kilobytes of stack, which a signal handler may not have.
target_compile_options(tern_runtime PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-plt>)
# The collector reads memory that is dead, racing or another thread's. It tells these sanitizers what they need itself.
target_compile_options(tern_runtime PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=address,thread>)
# GCC instruments at link time whatever it optimises then.
target_compile_options(tern_runtime PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-lto>)
target_compile_definitions(tern_runtime PUBLIC $<$<BOOL:${TERN_CHECKED}>:TERN_CHECKED>)
# Objects and goroutines refer to the code that made them, so dlclose must not unmap it.
target_link_options(tern_runtime PUBLIC LINKER:-z,nodelete)
# Stacks are walked by this index, which GCC leaves out of a -static program.
target_link_options(tern_runtime PUBLIC LINKER:--eh-frame-hdr)

# For a shared object that uses the runtime of the program that loads it.
add_library(tern_plugin INTERFACE)
add_library(tern::plugin ALIAS tern_plugin)
set_target_properties(tern_plugin PROPERTIES EXPORT_NAME plugin)
if(BUILD_SHARED_LIBS)
  target_link_libraries(tern_plugin INTERFACE tern_runtime)
else()
  foreach(property IN ITEMS COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    set_property(TARGET tern_plugin PROPERTY INTERFACE_${property} $<TARGET_PROPERTY:tern_runtime,INTERFACE_${property}>)
  endforeach()
  # What the program does not export makes dlopen fail, and not some later call.
  target_link_options(tern_plugin INTERFACE LINKER:-z,now)
endif()

# Adds the calling directory's include/ and the given sources to tern::runtime.
function(tern_module)
  target_sources(tern_runtime PRIVATE ${ARGN})
  target_include_directories(tern_runtime PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
endfunction()

# tern_static_link_library(NAME OWNER SOURCES...): what tern::OWNER needs besides in a link with -static. Only the linker
# knows which kind of link it is, so it gets one name for an archive and an empty script. Their own directory keeps the
# -L from changing how other names resolve.
function(tern_static_link_library name owner)
  set(directory ${CMAKE_CURRENT_BINARY_DIR}/tern)
  add_library(${name} STATIC ${ARGN})
  target_compile_options(${name} PRIVATE -fvisibility=hidden -fno-sanitize=all)
  set_target_properties(${name} PROPERTIES
    ARCHIVE_OUTPUT_DIRECTORY ${directory} POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  set(directory $<TARGET_FILE_DIR:${name}>)
  file(GENERATE OUTPUT ${directory}/lib${name}.so INPUT ${PROJECT_SOURCE_DIR}/cmake/empty-script.so.in)
  add_dependencies(tern_${owner} ${name})
  target_link_options(tern_${owner} INTERFACE
    $<BUILD_INTERFACE:-L${directory}> $<INSTALL_INTERFACE:-L$<TARGET_FILE_DIR:tern::${owner}>/tern>)
endfunction()

# For code that may run without the runtime. scripts/check_layers.py lists the headers that it may include.
add_library(tern_pure_headers INTERFACE)
target_include_directories(tern_pure_headers INTERFACE $<TARGET_PROPERTY:tern_runtime,INTERFACE_INCLUDE_DIRECTORIES>)

# All that the command links of the runtime: code with no clock, thread or heap in it.
if(TERN_COMMAND)
  add_library(tern_pure STATIC)
  target_link_libraries(tern_pure PUBLIC tern_pure_headers)
endif()

# Adds the given sources to both tern::runtime and tern_pure.
function(tern_pure_sources)
  target_sources(tern_runtime PRIVATE ${ARGN})
  if(TARGET tern_pure)
    target_sources(tern_pure PRIVATE ${ARGN})
    target_include_directories(tern_pure PRIVATE src)
  endif()
endfunction()
