#!/usr/bin/env bash
# Checks the models exhaustively with Spin. A model's "holds:" lines give the definitions under which it must be safe.
# Each "fails:" line takes one rule away, and must then lose an object, which shows that the model can tell.
set -euo pipefail
models=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
(($#)) || set -- "$models/marking.pml" "$models/remembering.pml" "$models/unwinding.pml"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

status=0
for model in "$@"; do
  model=$(realpath "$model")
  while read -r -a words; do
    definitions=("${words[@]:1}")
    (cd "$work" && spin "${definitions[@]/#/-D}" -a "$model" && cc -w -O0 -DSAFETY -o pan pan.c && timeout 100 ./pan -E -m1000000 -w22) \
      >"$work/log" || true  # The verdict says so.
    if grep -q 'assertion violated  *(.*mark' "$work/log"; then
      verdict=fails:
    elif grep -q 'errors: 0' "$work/log" && ! grep -qE 'too small|not completed' "$work/log"; then
      verdict=holds:
    else
      verdict=unfinished:
    fi
    echo "${model##*/} $verdict ${definitions[*]} ($(grep -oE '[0-9.e+]+ states, stored' "$work/log"))"
    [[ $verdict == "${words[0]}" ]] || { cat "$work/log"; status=1; }
  done < <(grep -E '^ +(holds|fails):' "$model")
done
exit "$status"
