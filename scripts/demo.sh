# shellcheck shell=bash
# ./dev demo

stop_demo() {
  local pids
  mapfile -t pids < <(jobs -p)
  ((${#pids[@]} == 0)) || kill "${pids[@]}" 2>/dev/null || true
  wait
}

command_demo() {
  install_product_packages
  configure build -DTERN_AGENT=ON -DTERN_COMMAND=ON -DBUILD_TESTING=OFF -DTERN_BENCHMARKS=OFF
  cmake --build build -j "$jobs" --target bin/cache bin/tern

  trap stop_demo EXIT
  trap 'exit 0' INT TERM
  # The kernel picks the port, so the load can reach no server but this one.
  local log=build/demo.log
  : >"$log"
  build/bin/cache --listen 127.0.0.1:0 >>"$log" 2>&1 &
  local cache=$!
  until [[ $(<"$log") =~ 127\.0\.0\.1:([1-9][0-9]*) ]]; do
    kill -0 "$cache" 2>/dev/null || die "the cache did not start: $(<"$log")"
    sleep 0.1
  done
  local port=${BASH_REMATCH[1]}
  redis-benchmark -p "$port" -l -q -c 50 -r 200000 -d 256 -t set,get,incr >/dev/null 2>>"$log" &
  say "The cache is under load; try 'redis-cli -p $port'. Open the dashboard's URL below. Ctrl-C ends the demo."
  build/bin/tern serve "$cache" "$@" &
  wait -n || true
  die "part of the demo ended early. $log says: $(tail -n 20 "$log")"
}
