#!/usr/bin/env bash
# What ./dev matrix linux-6.1 runs in its guest. With arguments, it runs only those tests: PROGRAM FILTER...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# It changes a setting of the kernel's, which it must not do to a real machine.
if ! grep -qw tern.guest /proc/cmdline; then
  echo "guest.sh runs only in the guest of ./dev matrix linux-6.1" >&2
  exit 2
fi

export TERN_TEST_NEEDS_CGROUPS=1 GTEST_COLOR=no
failed=()

# run PROGRAM FILTER...: each filter must match a test, and none may be skipped.
run() {
  local filter
  for filter in "${@:2}"; do
    if ! "build/bin/$1" "--gtest_filter=$filter" 2>&1 | tee /run/output | grep -vE '^(\[(-+|=+| +PASSED +)\]|Running main|Note: |$)' ||
      grep -q '^\[  SKIPPED \]' /run/output || ! grep -q '^\[       OK \]' /run/output; then
      failed+=("$filter")
    fi
  done
}

run_all() {
  run kernel_test 'Cgroup2.*' 'OldGuards.*' 'HugePages.*'
  run limit_test 'Any/Limit.*/1' 'Any/Limit.*/12'
  run analysis_test 'OomKill.*'
  run snapshot_test 'LiveSnapshot.NearItsLimit*' LiveSnapshot.OneThatComesToCostTooMuchIsAbandoned
  run sched_process_test Report.AnOverflowNamesTheGoroutineAndTheMend
  echo 2 >/proc/sys/vm/overcommit_memory
  run kernel_test 'StrictOvercommit.*'
}

uname -srv
if (($#)); then run "$@"; else run_all; fi
((${#failed[@]} == 0)) || {
  echo "failed, skipped or missing: ${failed[*]}"
  exit 1
}
