# shellcheck shell=bash
# What ./dev installs, and how.

runtime_packages=(cmake g++ libdw-dev mold ninja-build pkg-config)
adapter_packages=(libcurl4-openssl-dev libssl-dev openssl)
agent_packages=(libgrpc++-dev libprotobuf-dev libssl-dev libutfcpp-dev protobuf-compiler protobuf-compiler-grpc zlib1g-dev)
dashboard_packages=(libcli11-dev libevent-dev libncurses-dev libsqlite3-dev libzstd-dev nlohmann-json3-dev)
example_packages=(curl libboost-dev libhttp-parser-dev redis-tools)
runtime_test_packages=(gdb git libabsl-dev libboost-container-dev libboost-context-dev libboost-dev libgmock-dev
  libgtest-dev python3 python3-markdown-it python3-yaml redis-tools)
# Without dbus-x11, Chromium would bring systemd and the system bus.
test_packages=(bsdutils chromium dbus-x11 dpkg-dev file libhiredis-dev libpq-dev openssl)
bench_packages=(libbenchmark-dev libgc-dev libjemalloc-dev libmimalloc-dev libtcmalloc-minimal4 python3-matplotlib time wrk
  golang-golang-x-sync-dev golang-google-grpc-dev)
lint_packages=(clang-format-19 clang-tidy-19 mypy python3-typeshed shellcheck spin)
matrix_packages=(clang-19 libclang-rt-19-dev libjemalloc2 libmimalloc2.0 lld-19 llvm-19)
# From conda-forge. Debian's Go is too old, and it has no grpcurl.
test_tools=(go-nocgo=1.26 grpcurl)

cache_home=${XDG_CACHE_HOME:-$HOME/.cache}/tern
tools_prefix=$cache_home/peers

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian. Going on as if it had: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "sudo is missing. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# What the product and its examples need, and any further packages.
install_product_packages() {
  local node=()
  command -v npm >/dev/null || node=(nodejs npm)
  install_packages "${runtime_packages[@]}" "${adapter_packages[@]}" "${agent_packages[@]}" "${dashboard_packages[@]}" \
    "${example_packages[@]}" "${node[@]}" "$@"
}

command_packages() { install_product_packages "$@"; }

# install_from_conda_forge PREFIX PACKAGE[=VERSION]...
install_from_conda_forge() {
  local prefix=$1 package missing=() verb=create
  for package in "${@:2}"; do
    compgen -G "$prefix/conda-meta/${package/=/-}[-.][0-9]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  command -v micromamba >/dev/null || die "micromamba is not on PATH, and is needed to install: ${missing[*]}"
  [[ ! -d $prefix/conda-meta ]] || verb=install
  say "Installing ${missing[*]}"
  micromamba "$verb" -y -q -p "$prefix" --override-channels -c conda-forge "${missing[@]}"
}

command_tools() { install_from_conda_forge "$tools_prefix" "$@"; }

# Only its programs are taken, because installing the package would start a server on every interface.
unpack_prometheus() {
  [[ ! -x $tools_prefix/bin/promtool ]] && command -v apt-get >/dev/null || return 0
  say "Unpacking prometheus"
  mkdir -p build/downloads "$tools_prefix/bin"
  (cd build/downloads && rm -f ./*.deb && apt-get -qq download prometheus)
  dpkg-deb --fsys-tarfile build/downloads/prometheus_*.deb |
    tar -x -C "$tools_prefix" --strip-components=2 ./usr/bin/prometheus ./usr/bin/promtool
}

install_test_tools() {
  if ! command -v micromamba >/dev/null; then
    say "micromamba is not on PATH, so tests that need one of these may be skipped: ${test_tools[*]}"
    return
  fi
  command_tools "${test_tools[@]}"
  # Go compiles each of these on first use, which would take most of a test's time.
  local tool
  for tool in pprof trace; do GOTOOLCHAIN=local "$tools_prefix/bin/go" tool -n "$tool" >/dev/null; done
}
