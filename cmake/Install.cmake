# Everything that gets installed. No file holds an absolute path, so the prefix can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(data_dir ${CMAKE_INSTALL_DATADIR}/tern)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tern)

# Installs the given headers and those that they include, however indirectly. The rest of each module's include/ is
# only for the modules after it.
function(tern_install_headers)
  set(pending ${ARGN})
  set(done)
  while(pending)
    list(POP_FRONT pending header)
    if(header IN_LIST done)
      continue()
    endif()
    list(APPEND done ${header})
    file(GLOB path ${PROJECT_SOURCE_DIR}/*/include/${header} ${PROJECT_SOURCE_DIR}/adapters/*/include/${header})
    cmake_path(GET header PARENT_PATH directory)
    install(FILES ${path} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${directory})

    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(STRINGS ${path} included REGEX "^#include \"tern/")
    list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND pending ${included})
  endwhile()
endfunction()

# Has TARGET, installed in DIRECTORY, find a shared runtime beside it, and other libraries where the build found them.
function(tern_set_rpath target directory)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(BUILD_SHARED_LIBS)
    cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${directory} OUTPUT_VARIABLE to_libraries)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries})
  endif()
endfunction()

# tern_install_pkg_config(NAME DESCRIPTION TEXT [REQUIRES ...] [CFLAGS ...] [LIBS ...])
function(tern_install_pkg_config name)
  cmake_parse_arguments(PARSE_ARGV 1 pc "" DESCRIPTION "REQUIRES;CFLAGS;LIBS")
  foreach(field IN ITEMS pc_REQUIRES pc_CFLAGS pc_LIBS)
    list(JOIN ${field} " " ${field})
  endforeach()
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
             OUTPUT_VARIABLE to_headers)
  configure_file(cmake/tern.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(headers tern/tern.h tern/fwd.h tern/malloc.h tern/beast.h)
set(libraries tern_tern tern_runtime tern_plugin tern_malloc tern_malloc_preload)

set(compile_flags -I\${includedir} -fstack-clash-protection)
if(TERN_CHECKED)
  list(APPEND compile_flags -DTERN_CHECKED)
endif()
set(link_flags -L\${libdir} -ltern_runtime -pthread -Wl,-z,nodelete -Wl,--eh-frame-hdr)
if(NOT BUILD_SHARED_LIBS)
  list(PREPEND link_flags -L\${libdir}/tern -Wl,--push-state,--whole-archive,-ltern_runtime_static,--pop-state)
  get_target_property(dependencies tern_runtime TERN_LINK_FLAGS)
  list(APPEND link_flags ${dependencies})
endif()
tern_install_pkg_config(tern DESCRIPTION ${PROJECT_DESCRIPTION} CFLAGS ${compile_flags} LIBS ${link_flags})
# -ltern_malloc would find the library for LD_PRELOAD.
tern_install_pkg_config(tern-malloc DESCRIPTION "Tern as the process's malloc and new"
  REQUIRES tern
  LIBS -L\${libdir} -L\${libdir}/tern -Wl,-u,malloc,-u,calloc -ltern_malloc_static -l:libtern_malloc.a)
foreach(name IN ITEMS tern_malloc_static tern_runtime_static)
  if(TARGET ${name})
    install(FILES $<TARGET_FILE:${name}> $<TARGET_FILE_DIR:${name}>/lib${name}.so DESTINATION ${CMAKE_INSTALL_LIBDIR}/tern)
  endif()
endforeach()
install(FILES sched/gdb/tern-gdb.py DESTINATION ${data_dir})

get_property(adapters GLOBAL PROPERTY TERN_ADAPTERS)
foreach(name IN LISTS adapters)
  list(APPEND headers tern/${name}.h)
  list(APPEND libraries tern_${name})
  get_target_property(description tern_${name} TERN_DESCRIPTION)
  get_target_property(requires tern_${name} TERN_PKG_CONFIG)
  tern_install_pkg_config(tern-${name} DESCRIPTION "${description}"
    REQUIRES tern ${requires} LIBS -L\${libdir} -ltern_${name})
endforeach()

if(TERN_AGENT)
  list(APPEND headers tern/agent.h tern/profile.h)
  list(APPEND libraries tern_agent tern_proto tern_support)
  tern_install_pkg_config(tern-agent DESCRIPTION "Lets the tern command watch the process"
    REQUIRES tern grpc++ protobuf libcrypto zlib
    LIBS -L\${libdir} -Wl,-u,tern_agent_is_linked,--export-dynamic-symbol=tern_agent_is_linked
         -ltern_agent -ltern_proto -ltern_support)
  tern_set_rpath(tern_agent_preload ${CMAKE_INSTALL_FULL_LIBDIR})
  install(TARGETS tern_agent_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(DIRECTORY proto/tern DESTINATION ${data_dir}/proto)
endif()

if(TERN_COMMAND)
  set_target_properties(tern PROPERTIES EXPORT_NAME command INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tern EXPORT tern)
  install(DIRECTORY dashboards/grafana dashboards/prometheus DESTINATION ${data_dir})
endif()

tern_install_headers(${headers})
install(TARGETS ${libraries} EXPORT tern INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(EXPORT tern NAMESPACE tern:: FILE tern-targets.cmake DESTINATION ${package_dir})
configure_package_config_file(cmake/tern-config.cmake.in tern-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(tern-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tern-config.cmake ${PROJECT_BINARY_DIR}/tern-config-version.cmake
              cmake/tern-plugins.cmake cmake/tern-exports.list
        DESTINATION ${package_dir})
