add_library(paced_workloads OBJECT paced_service.cc)
target_link_libraries(paced_workloads PUBLIC tern::agent)
add_executable(paced_service $<TARGET_OBJECTS:paced_workloads>)
target_link_libraries(paced_service PRIVATE tern::agent tern::malloc)
add_executable(paced_service_glibc $<TARGET_OBJECTS:paced_workloads>)
target_link_libraries(paced_service_glibc PRIVATE tern::agent)

tern_test(judge_test judge_test.cc LIBRARIES tern_analysis)
target_compile_options(judge_test PRIVATE -O0 -U_FORTIFY_SOURCE)

tern_test(analysis_test analysis_test.cc services_test.cc LIBRARIES tern_analysis)
target_compile_options(analysis_test PRIVATE -O0 -U_FORTIFY_SOURCE)
target_include_directories(analysis_test PRIVATE ${PROJECT_SOURCE_DIR}/analysis/src)
add_dependencies(analysis_test tern paced_service paced_service_glibc)
target_compile_definitions(analysis_test PRIVATE TERN_PROGRAM="$<TARGET_FILE:tern>"
  SERVICE_PROGRAM="$<TARGET_FILE:paced_service>" GLIBC_SERVICE_PROGRAM="$<TARGET_FILE:paced_service_glibc>")

if(NOT TERN_EXAMPLES)
  return()
endif()

add_dependencies(analysis_test cache)
target_compile_definitions(analysis_test PRIVATE CACHE_PROGRAM="$<TARGET_FILE:cache>")

add_library(snapshot_scenes OBJECT snapshot_subject.cc)
target_link_libraries(snapshot_scenes PRIVATE tern::agent tern_proto)
target_include_directories(snapshot_scenes PRIVATE ${PROJECT_SOURCE_DIR}/agent/src)
target_compile_options(snapshot_scenes PRIVATE -g2)
add_executable(snapshot_subject $<TARGET_OBJECTS:snapshot_scenes>)
target_link_libraries(snapshot_subject PRIVATE tern::agent tern::malloc)
add_executable(snapshot_subject_glibc $<TARGET_OBJECTS:snapshot_scenes>)
target_link_libraries(snapshot_subject_glibc PRIVATE tern::agent)

tern_test(snapshot_test graph_test.cc live_snapshot_test.cc LIBRARIES tern_analysis)
target_compile_options(snapshot_test PRIVATE -O0 -U_FORTIFY_SOURCE)
target_include_directories(snapshot_test PRIVATE ${PROJECT_SOURCE_DIR}/analysis/src)
add_dependencies(snapshot_test tern snapshot_subject snapshot_subject_glibc leaks cache)
target_compile_definitions(snapshot_test PRIVATE PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/")
