# tern_host_plugins(PROGRAM): lets the shared objects that PROGRAM loads use its runtime. They link tern::plugin.
function(tern_host_plugins program)
  target_link_options(${program} PRIVATE "LINKER:--dynamic-list=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tern-exports.list")
  # A plugin may call parts of the runtime that the program does not.
  get_target_property(type tern::runtime TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    set_property(TARGET ${program} APPEND PROPERTY LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,tern::runtime,tern_runtime)
  endif()
endfunction()
