# shellcheck shell=bash
# Configuring, building and testing: ./dev test, matrix and bench.

variants=(gcc gcc-lto clang clang-lto checked asan tsan jemalloc mimalloc shared conda-grpc glibc-2.28 glibc-2.34
  linux-6.1 gvisor seccomp released)
clang=(-DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld)
lto=-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
no_adapters=(-DTERN_TLS=OFF -DTERN_CURL=OFF -DTERN_GRPC=OFF)
# Those that compile quickly enough for several variants.
light_adapters=(-DTERN_TLS=ON -DTERN_CURL=ON)
all_adapters=("${light_adapters[@]}" -DTERN_GRPC=ON)

# configure DIRECTORY [OPTION...]
configure() {
  local launcher
  launcher=$(command -v ccache) || true
  # Line tables are enough for stack traces, and take half the time of full debug information.
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DTERN_WERROR=ON -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" \
    -DCMAKE_CXX_FLAGS_RELWITHDEBINFO='-O2 -g1' -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold "${@:2}"
}

configure_everything() {
  install_product_packages "${runtime_test_packages[@]}" "${test_packages[@]}" "${bench_packages[@]}" "$@"
  configure build -DTERN_AGENT=ON -DTERN_COMMAND=ON -DBUILD_TESTING=ON -DTERN_BENCHMARKS=ON "${all_adapters[@]}"
}

# run_tests DIRECTORY [OPTION...]
run_tests() { ctest --test-dir "$1" -j "$jobs" --output-on-failure --no-tests=error "${@:2}"; }

command_test() {
  configure_everything
  install_test_tools
  unpack_prometheus
  cmake --build build -j "$jobs"
  run_tests build "$@"
}

# test_variant NAME [OPTION...]: the runtime's tests, and the others if the options turn their parts on.
test_variant() {
  configure "build-matrix/$1" -DTERN_AGENT=OFF -DTERN_EXAMPLES=OFF "${no_adapters[@]}" -DCMAKE_CXX_COMPILER=g++ "${@:2}"
  cmake --build "build-matrix/$1" -j "$jobs"
  run_tests "build-matrix/$1" --label-exclude packaging
}

# In the build of ./dev test, which saves CI one.
test_beside_allocator() {
  local allocator part
  allocator=$(g++ -print-file-name="lib$1.so.2")
  # The loader would only warn, and the tests would pass on glibc's malloc.
  [[ -f $allocator ]] || die "lib$1.so.2 is not installed"
  configure_everything
  cmake --build build -j "$jobs" --target heap/all tests/{base,heap,gc,sched}/all
  for part in base heap gc sched; do LD_PRELOAD=$allocator run_tests "build/tests/$part"; done
}

test_shared() {
  install_product_packages "${test_packages[@]}"
  test_variant shared -DBUILD_SHARED_LIBS=ON -DTERN_AGENT=ON -DTERN_EXAMPLES=ON "${all_adapters[@]}"
}

# The agent, the command and tern::grpc, against the current gRPC and protobuf.
test_conda_grpc() {
  local directory=build-matrix/conda-grpc prefix=$cache_home/grpc part
  install_product_packages
  install_from_conda_forge "$prefix" libgrpc zlib
  # Its libraries need the libstdc++ that comes with them, and its Abseil lacks what code without NDEBUG calls.
  local link="-L$prefix/lib -Wl,-rpath,$prefix/lib"
  configure "$directory" -DTERN_EXAMPLES=OFF "${no_adapters[@]}" -DTERN_GRPC=ON -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_CXX_FLAGS=-DNDEBUG -DCMAKE_EXE_LINKER_FLAGS="-fuse-ld=mold $link" -DCMAKE_MODULE_LINKER_FLAGS="$link"
  cmake --build "$directory" -j "$jobs" --target {heap,adapters,agent,cli,tests/{adapters,support,proto,agent}}/all command_tests
  for part in adapters support proto agent install; do run_tests "$directory/tests/$part" --label-exclude packaging; done
  # Not Command.verbs, which wants a local caller's pid in the log. This gRPC does not say which connection a call is on.
  run_tests "$directory/tests/cli" -R '^Command\.(gctrace|limits)$'
}

# build_on_glibc VERSION TARGET...: with conda-forge's GCC 15. The programs run on that glibc's own loader and libraries.
build_on_glibc() {
  local directory=build-matrix/glibc-$1 prefix=$cache_home/glibc-$1
  local sysroot=$prefix/x86_64-conda-linux-gnu/sysroot
  local glibc=$sysroot/lib64
  install_from_conda_forge "$prefix" gxx_linux-64=15 "sysroot_linux-64=$1" elfutils zlib zstd-static \
    gmock gtest libabseil libboost-devel
  # The compiler knows its sysroot, but without the option ccache would give one version's objects to the other.
  # Unlike a RUNPATH, an RPATH also serves the libraries that a program loads. mold refuses conda-forge's static libelf
  # and zlib together, because both define crc32.
  PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig configure "$directory" -DTERN_AGENT=OFF -DTERN_EXAMPLES=OFF "${no_adapters[@]}" \
    -DCMAKE_CXX_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-g++" -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF -DCMAKE_CXX_SCAN_FOR_MODULES=OFF -DTERN_STATIC_LINKERS=bfd -DCMAKE_CXX_FLAGS="--sysroot=$sysroot" \
    -DCMAKE_EXE_LINKER_FLAGS="-Wl,--dynamic-linker=$glibc/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$glibc"
  cmake --build "$directory" -j "$jobs" --target gc_stress "${@:2}"
  if LD_TRACE_LOADED_OBJECTS=1 "$directory/bin/gc_stress" | grep -vF -e "$prefix/" -e linux-vdso; then
    die "the programs would run on these libraries of the system's"
  fi
}

# As on RHEL 8: the whole runtime, and the standard containers as C++23.
test_oldest_glibc() {
  build_on_glibc 2.28 all
  run_tests build-matrix/glibc-2.28 --label-exclude packaging
}

# As on RHEL 9 and Amazon Linux 2023: what depends on the C library.
test_glibc_with_static_links() {
  local directory=build-matrix/glibc-2.34
  build_on_glibc 2.34 tests/{base,heap/malloc}/all sched_process_test
  run_tests "$directory/tests/base"
  run_tests "$directory/tests/heap/malloc"
  run_tests "$directory/tests/sched" -R '^(Process|Report|Guards)\.'
  run_tests "$directory/tests/gc" -R '^Stress\.'
}

run_variant() {
  case $1 in
    gcc) test_variant "$1" ;;
    gcc-lto) test_variant "$1" "$lto" -DCMAKE_EXE_LINKER_FLAGS= ;;
    clang) test_variant "$1" "${clang[@]}" "${light_adapters[@]}" ;;
    clang-lto) test_variant "$1" "${clang[@]}" "$lto" ;;
    checked) test_variant "$1" -DTERN_CHECKED=ON ;;
    asan)
      test_variant "$1" "${clang[@]}" "${light_adapters[@]}" \
        '-DCMAKE_CXX_FLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all'
      ;;
    tsan) test_variant "$1" "${clang[@]}" "${light_adapters[@]}" -DCMAKE_CXX_FLAGS=-fsanitize=thread -DTERN_CHECKED=ON ;;
    jemalloc | mimalloc) test_beside_allocator "$1" ;;
    shared) test_shared ;;
    linux-6.1) test_linux_6_1 ;;
    gvisor) test_gvisor ;;
    seccomp) test_seccomp ;;
    released) test_released ;;
    conda-grpc) test_conda_grpc ;;
    glibc-2.28) test_oldest_glibc ;;
    glibc-2.34) test_glibc_with_static_links ;;
  esac
}

command_matrix() {
  (($#)) || set -- "${variants[@]}"
  require_known variant "${variants[*]}" "$@"
  install_packages "${runtime_packages[@]}" "${adapter_packages[@]}" "${runtime_test_packages[@]}" "${matrix_packages[@]}"
  run_each run_variant "$@"
}

command_bench() {
  install_packages "${runtime_packages[@]}" "${example_packages[@]}" "${bench_packages[@]}"
  configure build-bench -DTERN_AGENT=OFF -DBUILD_TESTING=OFF -DTERN_BENCHMARKS=ON
  # Debian's own Python is the one that has Debian's matplotlib.
  PYTHONPATH=bench exec /usr/bin/python3 -B -m harness --build build-bench --jobs "$jobs" "$@"
}
