# shellcheck shell=bash
# What every command of ./dev uses.

jobs=${JOBS:-$(nproc)}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

# require_known WHAT 'KNOWN...' NAME...
require_known() {
  local name
  for name in "${@:3}"; do
    [[ " $2 " == *" $name "* ]] || die "there is no $1 '$name'; choose from: $2"
  done
}

# run_each PREFIX NAME...: runs PREFIX NAME for every name, even after one has failed.
run_each() {
  local name status failed=()
  for name in "${@:2}"; do
    say "$name"
    # Not '|| status=$?', which would switch off 'set -e' inside the function.
    set +e
    (
      set -e
      "$1" "$name"
    )
    status=$?
    set -e
    ((status == 0)) || failed+=("$name")
  done
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}

[[ $jobs =~ ^[1-9][0-9]*$ ]] || die "JOBS must be a whole number above 0, not '$jobs'"
