#!/usr/bin/env bash
# usage: check.sh SCENARIO SOURCE BUILD
# Gets Tern in one of the ways of docs/install.md, and runs programs with it in a directory outside the checkout.
# AGENT and COMMAND (0 or 1), and ADAPTERS (their names) say what BUILD has.
# CXX, CXXFLAGS, LDFLAGS and LTO say how it was built.
set -euo pipefail
source=$2 build=$3
here=$source/tests/install
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$here/consumer" "$here/fetching" .
# shellcheck source=tests/install/expect.sh
. "$here/expect.sh"

# run_from_manual START: runs the manual's line that starts so.
run_from_manual() {
  local line
  line=$(grep "^$1" "$source/docs/install.md")
  eval "$line"
}

# install_and_move BUILD PREFIX
install_and_move() {
  cmake --install "$1" --prefix "$work/staged" >/dev/null
  prefix=$work/$2
  mv staged "$prefix"
  # A path into the source or build tree would work here and nowhere else.
  ! grep -rF -e "$source" -e "$1" -e "$work" --include='*.cmake' --include='*.pc' "$prefix" || fail "absolute paths"
  ! find "$prefix" -type f \( -name '*.so*' -o -name tern \) -exec readelf -d {} + | grep PATH |
    grep -F -e "$1" -e "$work" || fail "an absolute run path"
}

configure_consumer() {
  cmake -S consumer -B programs -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_INTERPROCEDURAL_OPTIMIZATION="$LTO" "$@"
}

# build_consumer TARGET...
build_consumer() {
  configure_consumer -DAGENT="$AGENT" -DCMAKE_DISABLE_FIND_PACKAGE_gRPC=OFF
  cmake --build programs --target "$@"
}

check_service() {
  ((AGENT)) || return 0
  build_consumer service
  expect_watchable "Tern's malloc" programs/service
}

# A program that knows nothing of Tern, and one that has a runtime of its own.
check_preloading() {
  ((!sanitized)) || return 0
  local preload=$work/preload
  ln -s "$(dirname "$(find "$prefix" -name libtern_malloc.so)")" "$preload"  # LD_PRELOAD cannot hold a space.
  local preloaded=(env LD_PRELOAD="$preload/libtern_malloc.so")
  expect_output "^Tern's malloc$" "${preloaded[@]}" programs/with_runtime
  ((AGENT)) || return 0
  preloaded+=(TERN_AGENT=on)
  expect_watchable ready "${preloaded[@]}" bash -c 'echo ready; read -r || true'
  expect_watchable "Tern's malloc" "${preloaded[@]}" programs/with_runtime
  [[ ! -x $prefix/bin/tern ]] || expect_output libtern_agent_preload "$prefix/bin/tern" run -- cat /proc/self/maps
}

# Every installed header must be one that a user's program includes.
check_headers() {
  local roots=("$prefix"/include/tern/*.h)
  diff <(find "$prefix/include" -type f -printf '%P\n' | sort) \
    <("$CXX" -std=c++20 -x c++ -MM -I"$prefix/include" "${roots[@]}" | grep -oP '/include/\Ktern/\S+' | sort -u) ||
    fail "the installed headers are not those that the public ones need"
}

scenario_find_package() {
  install_and_move "$build" "moved prefix"
  check_headers
  configure_consumer -DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON -DAGENT=OFF
  expect_failure "needs gRPC|no component 'agent'" configure_consumer -DAGENT=ON
  build_consumer with_runtime with_malloc with_tern
  expect_job programs
  check_service
  check_preloading
}

scenario_plugins() {
  install_and_move "$build" prefix
  build_consumer host unprepared_host plugin checked_plugin plugin_with_runtime
  expect_plugins programs "$(find "$prefix" -name libtern_runtime.so)"
}

scenario_grpc_host() {
  install_and_move "$build" prefix
  build_consumer grpc_host
  expect_watchable "two servers" programs/grpc_host
}

use_pkg_config() {
  PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name tern.pc)")${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
  export PKG_CONFIG_PATH
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir tern)
  export LD_LIBRARY_PATH
}

# shellcheck disable=SC2046 # pkg-config prints several words.
check_pkg_config() {
  use_pkg_config
  cd consumer
  "$CXX" -std=c++20 -c main.cc $(pkg-config --cflags tern)
  "$CXX" main.o $(pkg-config --libs tern) -o with_runtime
  "$CXX" main.o $(pkg-config --libs tern tern-malloc) -o with_tern
  "$CXX" main.o $(pkg-config --libs tern tern-malloc) -o with_malloc
  expect_job .
  if [[ -f $LD_LIBRARY_PATH/libtern_runtime.a ]]; then
    "$CXX" -static -fuse-ld=mold main.o $(pkg-config --libs tern tern-malloc) -o static_with_tern
    expect_output "^Tern's malloc$" ./static_with_tern
  fi
  if ((AGENT)); then
    cat agent.cc >>main.cc
    run_from_manual 'c++ '
    expect_watchable "Tern's malloc" ./service
  fi
  cd ..
}

scenario_pkg_config() {
  install_and_move "$build" prefix
  check_pkg_config
}

# shellcheck disable=SC2046 # pkg-config prints several words.
scenario_adapters() {
  install_and_move "$build" prefix
  use_pkg_config
  local adapter
  local -A package_of=([tls]=OpenSSL [curl]=CURL [grpc]=gRPC)
  configure_consumer -DCMAKE_DISABLE_FIND_PACKAGE_{OpenSSL,CURL,gRPC}=ON
  PKG_CONFIG_LIBDIR=$work/none pkg-config --exists tern tern-malloc || fail "pkg-config wants another library for tern"
  for adapter in $ADAPTERS; do
    expect_failure "tern::$adapter needs ${package_of[$adapter]}" configure_consumer -DADAPTER="$adapter"
  done
  for adapter in $ADAPTERS; do
    configure_consumer -DADAPTER="$adapter" -DCMAKE_DISABLE_FIND_PACKAGE_{OpenSSL,CURL,gRPC}=OFF
    cmake --build programs --target with_adapter
    expect_output "^$adapter$" programs/with_adapter
    # The object serves again, since gRPC's headers take long to compile.
    "$CXX" -std=c++20 -E "consumer/$adapter.cc" $(pkg-config --cflags "tern-$adapter") >/dev/null
    "$CXX" "programs/CMakeFiles/with_adapter.dir/$adapter.cc.o" $(pkg-config --libs "tern-$adapter") -o with_adapter
    expect_output "^$adapter$" ./with_adapter
  done
}

scenario_deb() {
  ln -s "$build" build
  (umask 077 && run_from_manual 'cpack ')
  local package depends
  package=$(echo packages/tern_*_amd64.deb)
  ! dpkg-deb --contents "$package" | grep -vE '^[-dl]rw.r..r.. root/root .* \./usr/' ||
    fail "files that are outside /usr, not root's, or unreadable"
  depends=$(dpkg-deb --field "$package" Depends)
  dpkg-checkbuilddeps -d "$depends" /dev/null
  local needed=(libc6 g++)
  ((!AGENT)) || needed+=(libgrpc++-dev 'libgrpc++1' libprotobuf-dev)
  ((!COMMAND)) || needed+=(libsqlite3-0)
  for name in "${needed[@]}"; do [[ $depends == *"$name"* ]] || fail "$name is not among: $depends"; done

  dpkg-deb --extract "$package" root
  prefix=$work/root/usr
  build_consumer with_runtime with_malloc with_tern
  expect_job programs
  check_service
}

# The settings in a project's cache, other than those that belong to Tern and to the tools that fetch and configure it.
settings_of() {
  grep -vE '^(#|//|$|(pkgcfg_lib_)?TERN_|tern_|FETCHCONTENT_|GIT_EXECUTABLE|PKG_CONFIG_|WITH_TERN)|:INTERNAL=' "$1/CMakeCache.txt"
}

# The sources as they are now, committed or not.
make_repository() {
  mkdir repository
  cp -r "$source"/{CMakeLists.txt,cmake,base,heap,gc,sched,adapters} repository
  git -C repository init -q -b main
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -q -m Sources
}

scenario_fetch_content() {
  make_repository
  cmake -S fetching -B fetched
  settings_of fetched >settings
  # The repository has no agent, command, examples or tests, so using any of them would fail.
  sed -n -e "s|https://[^ ]*|file://$work/repository|" -e '/^include(FetchContent)/,/^FetchContent_MakeAvailable/p' \
    "$source/docs/install.md" >fetching/fetch.cmake
  cmake -S fetching -B fetched -DWITH_TERN=ON -Werror=dev -Werror=deprecated
  settings_of fetched | diff settings - || fail "Tern changed its host's settings"
  expect_output 'Total Tests: 0' ctest --test-dir fetched -N
  cmake --build fetched -j 2 2>&1 | tee build.log
  ! grep -i warning build.log || fail "warnings"
  cmake --install fetched --prefix "$work/nothing"
  [[ ! -e nothing ]] || fail "Tern installed files with its host"
  expect_job fetched
  expect_plugins fetched ''

  # The same objects make the shared library, which spares a second build.
  cmake -S fetching -B fetched -DBUILD_SHARED_LIBS=ON -DTERN_INSTALL=ON
  cmake --build fetched -j 2
  expect_job fetched
  expect_plugins fetched shared
  # tern::malloc is in the program, and the runtime must see what it defines.
  expect_output free_observer nm --dynamic --defined-only fetched/with_malloc
  expect_output tern_no_preempt_code nm --dynamic --defined-only fetched/with_malloc
  AGENT=0 COMMAND=0
  install_and_move "$work/fetched" prefix
  rm -r fetched
  expect_output 'soname: \[libtern_runtime\.so\.[0-9]+\.[0-9]+\]' readelf -d "$prefix"/lib*/libtern_runtime.so
  build_consumer with_runtime with_malloc with_tern
  expect_job programs
  check_pkg_config
}

"scenario_$1"
