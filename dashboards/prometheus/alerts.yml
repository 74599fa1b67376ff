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
      # These six repeat the verdict of `tern doctor`, which has watched the whole run and does not flap.
      - alert: TernCritical
        expr: tern_verdict{state="critical"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is failing, or is about to. Its page in `tern serve` says why."
      - alert: TernNearMemoryLimit
        expr: max without (kind) (tern_finding_severity{kind=~"limit_near_live_data|container_nearly_full"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has little room left under its memory limit. Its page says what fills it."
      - alert: TernMemoryLeak
        expr: max without (kind) (tern_finding_severity{kind=~"growing_.*", kind!="growing_goroutines"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The memory of {{ $labels.instance }} keeps growing. Its page names the allocation site."
      - alert: TernGoroutineLeak
        expr: max without (kind) (tern_finding_severity{kind=~"(growing|leaked)_goroutines"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Goroutines pile up in {{ $labels.instance }}. Its page says where they start."
      - alert: TernDestructorsBehind
        expr: max without (kind) (tern_finding_severity{kind="destructor_backlog"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Destructors pile up in {{ $labels.instance }}. One may be blocked."
      - alert: TernFinding
        expr: tern_finding_severity{kind!~"limit_near_live_data|container_nearly_full|growing_.*|leaked_goroutines|destructor_backlog"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has the finding {{ $labels.kind }}. Its page says what to do."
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
      - alert: TernFileDescriptorsLow
        expr: process_open_fds{job="tern"} / process_max_fds > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
