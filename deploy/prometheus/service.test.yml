# promtool test rules deploy/prometheus/*.test.yml
# Each case lists every alert that fires, so it also shows that no other alert fires.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one of two workers goes down, then both
    interval: 1m
    input_series:
      - { series: 'up{job="shoal", instance="a"}', values: 1x9 0x30 }
      - { series: 'up{job="shoal", instance="b"}', values: 1x19 0x20 }
      - { series: 'up{job="other", instance="c"}', values: 0x40 }
    promql_expr_test:
      - { eval_time: 12m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})' }
      - { eval_time: 16m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalWorkerDown"}', value: 1 }] }
      - { eval_time: 24m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalNoWorkers"}', value: 1 }] }

  - name: service discovery finds no worker at all
    promql_expr_test:
      - { eval_time: 5m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalNoWorkers"}', value: 1 }] }

  - name: a worker without a model fires one alert, which the first bootstrap resolves
    interval: 1m
    input_series:
      - &up { series: 'up{job="shoal"}', values: 1x300 }
      - { series: 'shoal_generation{job="shoal"}', values: 0x20 1x10 }
      - { series: 'shoal_ready{job="shoal"}', values: 0x20 1x10 }
    promql_expr_test:
      - { eval_time: 18m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalNoModel"}', value: 1 }] }
      - { eval_time: 22m, expr: *firing }

  - name: a worker is not ready briefly, then for over ten minutes
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_generation{job="shoal"}', values: 1x40 }
      - { series: 'shoal_ready{job="shoal"}', values: 0x4 1x4 0x30 }
    promql_expr_test:
      - { eval_time: 15m, expr: *firing }
      - eval_time: 21m
        expr: *firing
        exp_samples: [{ labels: '{alertname="ShoalWorkerNotReady"}', value: 1 }]

  - name: a store near its limit fires the alert, and a store with no limit does not
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_store_used_bytes{job="shoal"}', values: 800x20 900x20 }
      - { series: 'shoal_store_limit_bytes{job="shoal"}', values: 1000x40 }
      - { series: 'shoal_store_used_bytes{job="shoal-news"}', values: 900x40 }
      - { series: 'shoal_store_limit_bytes{job="shoal-news"}', values: 0x40 }
    promql_expr_test:
      - { eval_time: 20m, expr: *firing }
    alert_rule_test:
      - eval_time: 35m
        alertname: ShoalStoreNearLimit
        exp_alerts:
          - exp_labels: { job: shoal, severity: warning }
            exp_annotations:
              summary: >-
                The store is 90% full, and the workers pause when it is full.
                Raise its memory limit or retain fewer documents.

  - name: a bootstrap fails and the next succeeds
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_last_bootstrap_success{job="shoal"}', values: 1x20 0x20 1x20 }
    promql_expr_test:
      - { eval_time: 20m, expr: *firing }
      - eval_time: 40m
        expr: *firing
        exp_samples: [{ labels: '{alertname="ShoalBootstrapFailed"}', value: 1 }]
      - { eval_time: 45m, expr: *firing }

  - name: the input stops in a busy stream
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_documents_total{job="shoal", outcome="assigned"}', values: 0+100x60 6000x60 }
    promql_expr_test:
      - { eval_time: 80m, expr: *firing }
      - { eval_time: 110m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalInputSilent"}', value: 1 }] }

  - name: a stuck worker fires ShoalLagging but not ShoalInputSilent
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_documents_total{job="shoal", outcome="assigned"}', values: 0+100x60 6000x60 }
      - { series: 'shoal_consumer_lag{job="shoal", partition="0"}', values: 400x60 400+100x60 }
    promql_expr_test:
      - { eval_time: 59m, expr: *firing }
      - { eval_time: 110m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalLagging"}', value: 1 }] }

  - name: dead letters rise from 1% to 10%
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_documents_total{job="shoal", outcome="assigned"}', values: 0+100x90 }
      - { series: 'shoal_dead_letters_total{job="shoal", cause="a"}', values: 0+1x60 70+10x30 }
    promql_expr_test:
      - { eval_time: 60m, expr: *firing }
      - { eval_time: 75m, expr: *firing, exp_samples: [{ labels: '{alertname="ShoalDeadLetters"}', value: 1 }] }

  - name: input is lost before the first scrape, and again later
    interval: 1m
    input_series:
      - *up
      - { series: 'shoal_input_gaps_total{job="shoal", cause="expired"}', values: 1x90 2x10 }
      - { series: 'process_start_time_seconds{job="shoal"}', values: 0x100 }
    promql_expr_test:
      - { eval_time: 1m, expr: *firing, exp_samples: &lost [{ labels: '{alertname="ShoalInputLost"}', value: 1 }] }
      - { eval_time: 70m, expr: *firing }
      - { eval_time: 95m, expr: *firing, exp_samples: *lost }
