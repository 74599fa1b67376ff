# Tests that drive real processes and a real browser, from Node's test runner. They use the page's packages.
find_program(TERN_NODE node REQUIRED)

# tern_node_tests(TARGET SUITES name... [PROGRAMS VARIABLE=target...]): runs each NAME.test.ts as Command.NAME, with
# each program's path in its variable. Every suite gets the command and a service to watch.
function(tern_node_tests target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SUITES;PROGRAMS")
  set(page ${PROJECT_SOURCE_DIR}/dashboards/page)
  set(programs TEST_TERN=tern TEST_SERVICE=watched_service ${arg_PROGRAMS})
  list(TRANSFORM programs REPLACE "=(.+)" "=$<TARGET_FILE:\\1>" OUTPUT_VARIABLE environment)
  list(APPEND environment NODE_PATH=${page}/node_modules TEST_SOURCE=${PROJECT_SOURCE_DIR})

  set(entries)
  set(bundles)
  foreach(suite IN LISTS arg_SUITES)
    set(bundle ${CMAKE_CURRENT_BINARY_DIR}/${suite}.test.js)
    list(APPEND entries ${CMAKE_CURRENT_SOURCE_DIR}/${suite}.test.ts)
    list(APPEND bundles ${bundle})
    add_test(NAME Command.${suite} COMMAND ${TERN_NODE} --enable-source-maps ${bundle})
    set_tests_properties(Command.${suite} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
  endforeach()

  file(GLOB scripts CONFIGURE_DEPENDS *.ts ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.ts)
  add_custom_command(
    OUTPUT ${bundles}
    COMMAND ${TERN_NPM} run -s bundle-tests -- ${entries} --outdir=${CMAKE_CURRENT_BINARY_DIR}
    DEPENDS tern_page_packages ${scripts}
    WORKING_DIRECTORY ${page}
    COMMENT "Bundling ${target}"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${bundles})
  list(TRANSFORM programs REPLACE ".+=" "")
  add_dependencies(${target} ${programs})
endfunction()
