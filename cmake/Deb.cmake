# Has `cpack` make one Debian package of what Install.cmake installs.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_CONTACT "The Tern maintainers")
set(CPACK_PACKAGE_DESCRIPTION "A concurrent garbage collector, goroutines, a malloc, and tools that explain
a running process's memory.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebPermissions.cmake)

# dpkg-shlibdeps finds what the programs and shared libraries need. What linking the archives needs is listed here.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++ (>= 4:12), libdw-dev")
if(TERN_AGENT)
  # gRPC's CMake package refuses to load without its compiler.
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS
    ", libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc, zlib1g-dev")
endif()
# Only a program that links an adapter needs its library.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcurl4-openssl-dev, libgrpc++-dev, libssl-dev")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ${BUILD_SHARED_LIBS})

include(CPack)
