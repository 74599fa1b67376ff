# Debian's own Python is the one that has Debian's matplotlib.
set(python ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/bench /usr/bin/python3 -B)

add_test(NAME Bench.HarnessJudgesAndRefusesRightly COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/harness_test.py)

# Go, Java and mimalloc 3 come from conda-forge, which the tests do not need.
add_test(NAME Bench.EveryWorkloadRunsAndItsPeersAgree
  COMMAND ${python} -m harness --build ${PROJECT_BINARY_DIR} --no-build --tiny --runs 1
    --peers tern*,boehm,shared_ptr*,free-mimalloc2,glibc,jemalloc,tcmalloc,mimalloc2 --out ${CMAKE_CURRENT_BINARY_DIR}/results
    programs/ loops/ micro/ containers/ interpreter/ interpreter-cycles/ goroutines/ collector/
    services/cache-growing services/cache-1GB services/http-100 malloc/ malloc-debian/git)
set_tests_properties(Bench.EveryWorkloadRunsAndItsPeersAgree PROPERTIES TIMEOUT 600)
