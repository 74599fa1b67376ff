# Each adapter lets goroutines wait for one of the system's libraries. Nothing else in Tern depends on them.

# tern_adapter(NAME DESCRIPTION TEXT SOURCES ... LIBRARIES ... PKG_CONFIG ...): defines tern::NAME, whose header is
# include/tern/NAME.h. LIBRARIES are the targets that its users link too, and PKG_CONFIG is pkg-config's names for them.
# cmake/Install.cmake installs it, and cmake/tern-config.cmake.in finds its libraries again.
function(tern_adapter name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" DESCRIPTION "SOURCES;LIBRARIES;PKG_CONFIG")
  add_library(tern_${name} STATIC ${arg_SOURCES})
  add_library(tern::${name} ALIAS tern_${name})
  set_target_properties(tern_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON
    TERN_DESCRIPTION "${arg_DESCRIPTION}" TERN_PKG_CONFIG "${arg_PKG_CONFIG}")
  target_include_directories(tern_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
  target_link_libraries(tern_${name} PUBLIC tern::runtime ${arg_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY TERN_ADAPTERS ${name})
endfunction()

# tern_offer_adapter(NAME PACKAGE [ARGUMENT...]): the option TERN_<NAME>. Unless it is given, it is on where Tern is the
# top-level project and find_package(PACKAGE ARGUMENT...) succeeds.
function(tern_offer_adapter name package)
  string(TOUPPER TERN_${name} option)
  set(default OFF)
  if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED ${option})
    find_package(${package} ${ARGN} QUIET)
    if(${package}_FOUND)
      set(default ON)
    else()
      message(STATUS "Leaving out tern::${name}, because ${package} was not found")
    endif()
  endif()
  option(${option} "Build tern::${name} (needs ${package})" ${default})
  if(${option})
    add_subdirectory(${name})
  endif()
endfunction()

tern_offer_adapter(tls OpenSSL 3)
tern_offer_adapter(curl CURL)
tern_offer_adapter(grpc gRPC CONFIG)
