#!/usr/bin/env bash
# usage: same_results.sh LIBRARY PROGRAM SIZE
set -euo pipefail
run=$(dirname "${BASH_SOURCE[0]}")/../../../bench/programs/run.sh
with_glibc=$("$run" libc.so.6 "$2" "$3")
with_tern=$("$run" "$1" "$2" "$3")
printf '%s\n' "$with_glibc" "$with_tern"
[[ $(grep ^allocator= <<<"$with_glibc") == *libc.so.6 ]]
[[ $(grep ^allocator= <<<"$with_tern") == "allocator=$1" ]]
grep -qxF "$(grep ^checksum= <<<"$with_glibc")" <<<"$with_tern"
