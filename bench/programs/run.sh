#!/usr/bin/env bash
# usage: run.sh LIBRARY redis|python|git|g++ SIZE
# Has one of Debian's programs work with LIBRARY preloaded. Prints a checksum of its results, the time that it took,
# and the file to which the loader bound its malloc.
set -euo pipefail
library=$1 program=$2 size=$3
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PATH=/usr/bin:/bin LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

preloaded() { LD_PRELOAD=$library "$@"; }

timed() {
  local start=${EPOCHREALTIME/./}
  preloaded "$@" >>results
  echo "wall=$((${EPOCHREALTIME/./} - start))e-6"
}

# The loader only warns about a library that it cannot preload.
name_allocator() {
  LD_DEBUG=bindings LD_BIND_NOW=1 preloaded "$@" 2>&1 >/dev/null </dev/null |
    sed -n "s|.*binding file $1 .* to \(.*\) \[0\]: normal symbol \`malloc'.*|allocator=\1|p" |
    grep -vxF "allocator=$1" | sort -u # A program that takes malloc's address also binds it to a stub of its own.
}

run_redis() {
  # Debian's redis-server package starts a service, and its program is only such a link.
  ln -s "$(command -v redis-check-rdb)" redis-server
  name_allocator ./redis-server --version
  LD_PRELOAD=$library ./redis-server --port 0 --unixsocket socket --save '' --enable-debug-command yes \
    --loglevel warning >log &
  server=$!
  trap 'kill -KILL "$server" 2>/dev/null; rm -rf "$work"' EXIT
  until redis-cli -s socket ping &>/dev/null; do
    kill -0 "$server"
    sleep 0.01
  done
  # BGSAVE forks a threaded process, and ASYNC frees on another thread.
  timed redis-cli -e -s socket --eval "$here/work.lua" , "$size"
  printf '%s\n' 'debug digest' bgsave 'flushall async' dbsize 'shutdown nosave' | redis-cli -e -s socket >>results
  wait "$server"
  trap 'rm -rf "$work"' EXIT
}

run_python() {
  name_allocator python3 --version
  PYTHONMALLOC=malloc timed python3 -B "$here/work.py" "$size"
}

run_git() {
  name_allocator git --version
  export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
  awk -v commits="$size" -f "$here/history.awk" >stream
  timed sh -ec 'git init -q --bare -b main repository; cd repository
    git fast-import --quiet <../stream
    git -c pack.threads=2 repack -adfq
    git log --stat -p main
    git blame main -- file0'
}

run_g++() {
  name_allocator "$(g++ -print-prog-name=cc1plus)" --version -o /dev/null
  timed g++ -std=c++17 -O2 -frandom-seed=1 -DINSTANCES="$size" -x c++ -S -o - - <"$here/work.cc.in"
}

"run_$program"
[[ -s results ]]
echo "checksum=$(sha1sum <results | cut -d ' ' -f 1)"
