# shellcheck shell=bash
# ./dev lint and format

checks=(format layers shell python page models tidy)

# sources PATTERN...
sources() { git ls-files --cached --others --exclude-standard -- "$@"; }

check_format() { sources '*.h' '*.cc' | xargs -d '\n' clang-format-19 --dry-run --Werror; }

check_layers() { python3 -B scripts/check_layers.py .; }

# The scripts that others read in are checked with those, where their variables are set and used.
check_shell() {
  sources dev .ci/run tests/kernels/init '*.sh' | xargs -d '\n' grep -l '^#!' | xargs -d '\n' shellcheck --external-sources --check-sourced
}

check_python() {
  { sources '*.py' ':!tests' && sources 'tests/bench/*.py' 'tests/corpus/*.py' 'tests/kernels/*.py' 'tests/soak/*.py'; } | xargs -d '\n' mypy --cache-dir build/mypy
}

check_page() {
  local manifest
  for manifest in $(sources '*package.json'); do
    (
      cd "$(dirname "$manifest")"
      [[ -d node_modules ]] || npm ci --no-audit --no-fund
      npm run lint
      npm run typecheck
    )
  done
}

check_models() { tests/models/check.sh; }

check_tidy() {
  ninja -C build -t targets rule CUSTOM_COMMAND | sed -n '\%^[^/].*\.\(h\|inc\)$%p' | xargs -r ninja -C build
  sources '*.cc' | xargs -d '\n' -n 1 -P "$jobs" clang-tidy-19 -p build --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
}

run_check() { "check_$1"; }

command_lint() {
  (($#)) || set -- "${checks[@]}"
  require_known check "${checks[*]}" "$@"
  configure_everything "${lint_packages[@]}"
  run_each run_check "$@"
}

command_format() {
  install_packages git clang-format-19
  sources '*.h' '*.cc' | xargs -d '\n' clang-format-19 -i
}
