get_property(adapters GLOBAL PROPERTY TERN_ADAPTERS)
list(JOIN adapters " " adapter_words)

# install_test(NAME SCENARIO [LABEL]). './dev matrix' leaves out the label "packaging", which no variant affects.
function(install_test name scenario)
  add_test(NAME Install.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${scenario} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set(environment "ADAPTERS=${adapter_words}"
    AGENT=$<BOOL:${TERN_AGENT}> COMMAND=$<BOOL:${TERN_COMMAND}> CMAKE_GENERATOR=${CMAKE_GENERATOR}
    CMAKE_BUILD_PARALLEL_LEVEL=1 CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH} CXX=${CMAKE_CXX_COMPILER}
    CXXFLAGS=${CMAKE_CXX_FLAGS} LDFLAGS=${CMAKE_EXE_LINKER_FLAGS} LTO=${CMAKE_INTERPROCEDURAL_OPTIMIZATION}
    CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})
  set_tests_properties(Install.${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "${environment}" LABELS "${ARGN}")
endfunction()

install_test(FindPackageWorksFromAMovedPrefix find_package)
install_test(APtrCrossesIntoAPlugin plugins)
if(TERN_AGENT)
  install_test(TheAgentRunsBesideTheHostsGrpcServer grpc_host)
endif()
if(adapters)
  install_test(EachAdapterIsFoundAndNoneIsNeeded adapters packaging)
endif()
install_test(PkgConfigWorksFromAMovedPrefix pkg_config packaging)
install_test(TheDebHasItsDependenciesAndWorks deb packaging)
install_test(FetchContentBuildsStaticAndShared fetch_content packaging)
# It takes longest, so it starts first.
set_tests_properties(Install.FetchContentBuildsStaticAndShared PROPERTIES COST 1000 PROCESSORS 2)

# Never built here. It gives the linter the flags for the consumer's sources.
add_library(install_consumer OBJECT EXCLUDE_FROM_ALL
  consumer/agent.cc consumer/grpc_host.cc consumer/main.cc consumer/plugin.cc consumer/plugin_host.cc)
target_link_libraries(install_consumer PRIVATE tern::runtime $<TARGET_NAME_IF_EXISTS:tern::agent>)
foreach(adapter IN LISTS adapters)
  target_sources(install_consumer PRIVATE consumer/${adapter}.cc)
  target_link_libraries(install_consumer PRIVATE tern::${adapter})
endforeach()
