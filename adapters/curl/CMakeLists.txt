find_package(CURL REQUIRED)

tern_adapter(curl
  DESCRIPTION "libcurl transfers that park a goroutine"
  SOURCES src/curl.cc src/loop.cc src/pool.cc src/watcher.cc
  LIBRARIES CURL::libcurl
  PKG_CONFIG libcurl)
