# shellcheck shell=bash
# What check.sh expects of the programs in consumer/, once it has built them.

# A sanitizer has its own malloc, and Tern's steps aside.
sanitized=0
[[ $CXXFLAGS != *-fsanitize=* ]] || sanitized=1
# Set by each scenario: where Tern is installed.
prefix=

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect_output PATTERN COMMAND...
expect_output() {
  local output
  output=$("${@:2}" 2>&1 </dev/null) || fail "${*:2} ended with status $?: $output"
  [[ $output =~ $1 ]] || fail "${*:2} did not print '$1', but: $output"
}

# expect_failure PATTERN COMMAND...
expect_failure() {
  local output
  ! output=$("${@:2}" 2>&1 </dev/null) || fail "${*:2} succeeded: $output"
  [[ $output =~ $1 ]] || fail "${*:2} did not fail with '$1', but: $output"
}

# expect_job DIRECTORY
expect_job() {
  expect_output '^another malloc$' "$1/with_runtime"
  ((sanitized)) || expect_output "^Tern's malloc$" "$1/with_malloc"
  local whose="Tern's"
  ((!sanitized)) || whose=another
  expect_output "^$whose malloc$" "$1/with_tern"
}

# expect_watchable LINE COMMAND...: once it has printed the line, the installed tern can watch it.
expect_watchable() {
  local line pid input output
  rm -f input output
  mkfifo input output
  "${@:2}" <input >output &
  pid=$!
  exec {input}>input {output}<output
  read -r line <&"$output" || fail "${*:2} printed nothing"
  [[ $line == "$1" ]] || ((sanitized)) || fail "${*:2} printed '$line', not '$1'"
  if ((COMMAND)); then
    expect_output '"resident_bytes": *"?[1-9]' "$prefix/bin/tern" stats "$pid" --json
    # A preloaded agent sees only malloc.
    [[ $* == *LD_PRELOAD=* ]] || expect_output 'gc 1 @' "$prefix/bin/tern" gctrace "$pid" --no-follow
  else
    [[ -S /tmp/tern-$UID/$pid.sock ]] || fail "${*:2} has no agent"
  fi
  exec {input}>&- {output}<&-
  wait "$pid" || fail "${*:2} ended with status $?"
}

# expect_plugins DIRECTORY SHARED: the second is empty if the runtime is static.
expect_plugins() {
  local -x GODEBUG=clobberfree=1,gccheckmark=1
  expect_output '^$' "$1/host" "$1/libplugin.so"
  GODEBUG=clobberfree=1 expect_output '^$' "$1/host" "$1/libplugin.so"
  # Checked and unchecked code mix, and the checks work where they were compiled in.
  expect_output '^$' "$1/host" "$1/libchecked_plugin.so"
  expect_failure 'not inside a managed object' "$1/host" "$1/libchecked_plugin.so" misuse
  if [[ $2 ]]; then
    expect_output '^$' "$1/host" "$1/libplugin_with_runtime.so"
    return
  fi
  local copies='the program and [^ ]*libplugin_with_runtime.so each hold a copy of'
  expect_failure "$copies" "$1/host" "$1/libplugin_with_runtime.so"
  expect_failure "$copies" "$1/unprepared_host" "$1/libplugin_with_runtime.so"
  expect_failure 'undefined symbol: .*tern' "$1/unprepared_host" "$1/libplugin.so"
}
