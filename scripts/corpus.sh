# shellcheck shell=bash
# ./dev corpus

command_corpus() {
  install_product_packages "${runtime_test_packages[@]}"
  configure build -DTERN_AGENT=ON -DTERN_COMMAND=ON -DBUILD_TESTING=ON
  cmake --build build -j "$jobs" --target corpus
  build/bin/corpus "$@"
}
