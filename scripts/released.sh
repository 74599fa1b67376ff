# shellcheck shell=bash
# ./dev matrix released: the last release's examples and the samples of its manual, unchanged, on this tree.

last_release=7ae618c

test_released() {
  local directory=$PWD/build-matrix/released
  configure_everything
  cmake --build build -j "$jobs"
  mkdir -p "$directory/source"
  cmake --install build --prefix "$directory/prefix" >/dev/null
  git archive "$last_release" | tar -x -C "$directory/source"

  cmake -S tests/released -B "$directory/build" -G Ninja -DCMAKE_CXX_FLAGS='-O2 -g1' -DRELEASE="$directory/source" \
    -DCMAKE_PREFIX_PATH="$directory/prefix"
  cmake --build "$directory/build" -j "$jobs"
  run_tests "$directory/build"
  DOCS_PREFIX=$directory/prefix /usr/bin/python3 -B "$directory/source/tests/docs/programs_test.py"
}
