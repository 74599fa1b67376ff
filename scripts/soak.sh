# shellcheck shell=bash
# ./dev soak

soak_variants=(gcc clang-lto)

build_for_soak() {
  local options=(-DCMAKE_CXX_COMPILER=g++)
  [[ $1 == gcc ]] || options=("${clang[@]}" "$lto")
  configure "build-soak/$1" -DTERN_AGENT=ON -DTERN_COMMAND=ON -DBUILD_TESTING=ON "${all_adapters[@]}" "${options[@]}"
  cmake --build "build-soak/$1" -j "$jobs" --target soak_programs
}

command_soak() {
  local name chosen=() failed=()
  while (($#)) && [[ $1 != -* ]]; do chosen+=("$1") && shift; done
  ((${#chosen[@]})) || chosen=("${soak_variants[@]}")
  require_known variant "${soak_variants[*]}" "${chosen[@]}"
  install_product_packages "${runtime_test_packages[@]}" "${matrix_packages[@]}"
  run_each build_for_soak "${chosen[@]}"

  local -A pids
  # In the background, a command does not get the terminal's Ctrl-C.
  trap 'kill "${pids[@]}"; wait; exit 1' INT TERM
  for name in "${chosen[@]}"; do
    python3 -B tests/soak/driver --build "build-soak/$name" "$@" > >(sed -u "s/^/$name: /") &
    pids[$name]=$!
  done
  for name in "${chosen[@]}"; do wait "${pids[$name]}" || failed+=("$name"); done
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}
