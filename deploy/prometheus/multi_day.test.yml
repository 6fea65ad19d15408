rule_files: [alerts.yml]
evaluation_interval: 15m

tests:
  - name: a model over two days old fires the alert only for the high-volume stream
    interval: 15m
    input_series:
      - &up { series: 'up{job="shoal"}', values: 1x900 }
      - { series: 'shoal_generation_timestamp_seconds{job="shoal"}', values: 0x200 }
      - { series: 'shoal_documents_total{job="shoal"}', values: 0+100x200 }
      - { series: 'shoal_generation_timestamp_seconds{job="shoal-quiet"}', values: 0x200 }
      - { series: 'shoal_documents_total{job="shoal-quiet"}', values: 0+1x200 }
    promql_expr_test:
      - { eval_time: 47h, expr: &firing 'count by (alertname, job) (ALERTS{alertstate="firing"})' }
      - eval_time: 49h
        expr: *firing
        exp_samples: [{ labels: '{alertname="ShoalBootstrapStale", job="shoal"}', value: 1 }]

  - name: a stream that is idle every night fires the alert only when it is idle by day
    interval: 15m
    input_series:
      - *up
      - { series: 'shoal_documents_total{job="shoal"}', values: 0+500x47 24000x47 24000+500x47 48000x80 }
    promql_expr_test:
      - { eval_time: 1d18h, expr: *firing }
      - eval_time: 2d3h
        expr: *firing
        exp_samples: [{ labels: '{alertname="ShoalInputSilent", job="shoal"}', value: 1 }]

  - name: an idle day fires no alert if the same day was idle a week ago
    interval: 15m
    input_series:
      - *up
      - { series: 'shoal_documents_total{job="shoal"}', values: 0x95 0+500x575 288000x95 }
    promql_expr_test:
      - { eval_time: 7d12h, expr: *firing }
