# For `promtool test rules`: every alert fires for a sick service, and none for a healthy one.
rule_files: [../../dashboards/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="tern", instance="well"}', values: 1x200 }
      - { series: 'up{job="tern", instance="sick"}', values: 0x200 }
      - { series: 'process_start_time_seconds{job="tern", instance="well"}', values: 5x200 }
      - { series: 'process_start_time_seconds{job="tern", instance="sick"}', values: 0+60x200 }
      - { series: 'tern_gc_cpu_seconds_total{job="tern", instance="well"}', values: 0+24x200 }
      - { series: 'tern_gc_cpu_seconds_total{job="tern", instance="sick"}', values: 0+36x200 }
      - { series: 'go_sched_gomaxprocs_threads{job="tern", instance="well"}', values: 2x200 }
      - { series: 'go_sched_gomaxprocs_threads{job="tern", instance="sick"}', values: 2x200 }
      - { series: 'go_gc_duration_seconds{job="tern", instance="well", quantile="0.75"}', values: 0.001x200 }
      - { series: 'go_gc_duration_seconds{job="tern", instance="sick", quantile="0.75"}', values: 0.02x200 }
      - { series: 'process_open_fds{job="tern", instance="well"}', values: 10x200 }
      - { series: 'process_open_fds{job="tern", instance="sick"}', values: 95x200 }
      - { series: 'process_max_fds{job="tern", instance="well"}', values: 100x200 }
      - { series: 'process_max_fds{job="tern", instance="sick"}', values: 100x200 }
      - { series: 'tern_verdict{job="tern", instance="well", state="critical"}', values: 0x200 }
      - { series: 'tern_verdict{job="tern", instance="sick", state="critical"}', values: 1x200 }
      - { series: 'tern_finding_severity{job="tern", instance="well", kind="limit_near_live_data"}', values: 0x200 }
      - { series: 'tern_finding_severity{job="tern", instance="sick", kind="limit_near_live_data"}', values: 1x200 }
      - { series: 'tern_finding_severity{job="tern", instance="well", kind="growing_malloc"}', values: 0x200 }
      - { series: 'tern_finding_severity{job="tern", instance="sick", kind="growing_malloc"}', values: 1x200 }
      - { series: 'tern_finding_severity{job="tern", instance="well", kind="growing_goroutines"}', values: 0x200 }
      - { series: 'tern_finding_severity{job="tern", instance="sick", kind="growing_goroutines"}', values: 1x200 }
      - { series: 'tern_finding_severity{job="tern", instance="well", kind="destructor_backlog"}', values: 0x200 }
      - { series: 'tern_finding_severity{job="tern", instance="sick", kind="destructor_backlog"}', values: 1x200 }
      - { series: 'tern_finding_severity{job="tern", instance="well", kind="fragmentation"}', values: 0x200 }
      - { series: 'tern_finding_severity{job="tern", instance="sick", kind="fragmentation"}', values: 1x200 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 190m
        exp_samples: [{ labels: '{instance="sick"}', value: 11 }]
