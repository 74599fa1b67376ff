# Alerts for services that `tern serve` exposes. They assume the scrape job is named "tern".
groups:
  - name: tern
    rules:
      - alert: TernTargetDown
        expr: up{job="tern"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. The page of `tern serve` gives the cause."
      - alert: TernRestarting
        expr: changes(process_start_time_seconds{job="tern"}[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
      # Under a limit the heap may fill what is free, so only memory that no cycle can take back counts.
      - alert: TernNearMemoryLimit
        expr: (go_gc_heap_live_bytes + tern_malloc_bytes) / go_gc_gomemlimit_bytes > 0.9
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} keeps {{ $value | humanizePercentage }} of its memory limit live. Take a heap profile, or raise the limit."
      - alert: TernGcCpuHigh
        expr: rate(tern_gc_cpu_seconds_total[5m]) / go_sched_gomaxprocs_threads > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The collector takes {{ $value | humanizePercentage }} of {{ $labels.instance }}. Take an allocs profile, or raise GOGC or the memory limit."
      - alert: TernLongPauses
        expr: go_gc_duration_seconds{job="tern", quantile="0.75"} > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A quarter of the cycles of {{ $labels.instance }} pause a thread for over 10 ms. Check whether its CPU is throttled."
      - alert: TernGoroutineLeak
        expr: min_over_time(go_goroutines{job="tern"}[30m]) > 2 * max_over_time(go_goroutines{job="tern"}[30m] offset 2h) + 1000
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The goroutines of {{ $labels.instance }} have more than doubled in two hours. Take a goroutine profile."
      - alert: TernDestructorsBehind
        expr: min_over_time(tern_destructors_pending[5m]) > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Destructors pile up in {{ $labels.instance }}. One may be blocked."
      - alert: TernFileDescriptorsLow
        expr: process_open_fds{job="tern"} / process_max_fds > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
