#!/usr/bin/env bash
# usage: check.sh COMPILER LINK_ARGUMENT...
# Links the host with library.go as a c-archive, and runs it twenty times.
set -euo pipefail

PATH=${XDG_CACHE_HOME:-$HOME/.cache}/tern/peers/bin:$PATH
if ! command -v go >/dev/null; then
  echo "Skipped: Go is not installed"
  exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

LD_PRELOAD='' GOTOOLCHAIN=local CGO_ENABLED=1 CC=gcc \
  go build -buildmode=c-archive -o "$work/library.a" "$(dirname "$0")/library.go"
"$@" "$work/library.a" -pthread -o "$work/host"
for _ in {1..20}; do "$work/host"; done
