# shellcheck shell=bash
# ./dev fuzz

run_fuzzer() {
  mkdir -p "build-fuzz/corpus/$1"
  TERN_FUZZ=$1 build-fuzz/bin/fuzzer -max_total_time="$seconds" -timeout=30 -verbosity=0 -print_funcs=0 \
    -close_fd_mask=2 -print_final_stats=1 -artifact_prefix="build-fuzz/$1-" "build-fuzz/corpus/$1"
}

command_fuzz() {
  local seconds=60 chosen=() targets
  while (($#)); do
    case $1 in
      --seconds)
        [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--seconds takes a whole number above 0"
        seconds=$2 && shift
        ;;
      *) chosen+=("$1") ;;
    esac
    shift
  done
  install_product_packages "${runtime_test_packages[@]}" "${matrix_packages[@]}"
  configure build-fuzz "${clang[@]}" -DTERN_AGENT=ON -DTERN_COMMAND=ON -DBUILD_TESTING=ON \
    '-DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
  cmake --build build-fuzz -j "$jobs" --target fuzzer
  mapfile -t targets < <(TERN_FUZZ='' build-fuzz/bin/fuzzer)
  ((${#chosen[@]})) || chosen=("${targets[@]}")
  require_known target "${targets[*]}" "${chosen[@]}"
  run_each run_fuzzer "${chosen[@]}"
}
