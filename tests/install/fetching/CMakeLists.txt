# A demanding host: it has no build type and no version, enables only C++, and takes every warning as an error.
cmake_minimum_required(VERSION 3.25)
project(fetching CXX)
enable_testing()
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast -Wcast-qual
                    -Wcast-align -Wundef -Wnon-virtual-dtor -Wformat=2 -Werror)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD ON)

if(WITH_TERN)
  include(fetch.cmake)  # The test takes it from the manual.
  include(../consumer/programs.cmake)
endif()
