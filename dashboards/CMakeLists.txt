find_package(nlohmann_json CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent)
find_package(SQLite3 3.37 REQUIRED)
find_program(TERN_NPM npm REQUIRED)

# The page. Only node_modules is written to the source tree.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/page)
add_custom_command(
  OUTPUT ${page}/node_modules/.package-lock.json
  COMMAND ${TERN_NPM} ci --ignore-scripts --loglevel=error
  DEPENDS page/package-lock.json
  WORKING_DIRECTORY ${page}
  COMMENT "Installing the page's packages"
  VERBATIM)
add_custom_target(tern_page_packages DEPENDS ${page}/node_modules/.package-lock.json)

file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS page/src/*)
add_custom_command(
  OUTPUT assets.cc
  COMMAND ${TERN_NPM} run -s bundle -- --outdir=${CMAKE_CURRENT_BINARY_DIR}/page
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/page -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/assets.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS tern_page_packages ${page_sources} page/package.json page/package-lock.json embed.cmake
  WORKING_DIRECTORY ${page}
  COMMENT "Bundling the page"
  VERBATIM)

add_library(tern_dashboards STATIC
  src/fleet.cc
  src/follower.cc
  src/history/points.cc
  src/history/store.cc
  src/history/target_history.cc
  src/http/access.cc
  src/http/base_url.cc
  src/http/errands.cc
  src/http/http.cc
  src/inquest.cc
  src/member.cc
  src/routes/api.cc
  src/routes/assets.cc
  src/routes/debug_pprof.cc
  src/routes/feed.cc
  src/routes/flame.cc
  src/routes/metrics.cc
  src/serve.cc
  ${CMAKE_CURRENT_BINARY_DIR}/assets.cc
)
target_include_directories(tern_dashboards PUBLIC include PRIVATE src)
target_link_libraries(tern_dashboards PUBLIC tern_client SQLite::SQLite3
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libevent)
