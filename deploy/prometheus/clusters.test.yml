rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a steady stream with one large cluster fires no alert
    interval: 5m
    input_series:
      - &up { series: 'up{job="shoal"}', values: 1x100 }
      - &model { series: 'shoal_generation_timestamp_seconds{job="shoal"}', values: 0x100 }
      - &scored { series: 'shoal_score_count{job="shoal"}', values: 0+500x100 }
      - { series: 'shoal_score_sum{job="shoal"}', values: 0+300x100 }
      - { series: 'shoal_documents_total{job="shoal", outcome="spawned"}', values: 0+75x100 }
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-1"}', values: 0+250x100 }
    promql_expr_test:
      - { eval_time: 8h, expr: &ever_fired 'count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1d]))' }

  - name: low traffic fires no alert, even with only spawns, dead letters and one cluster, or when it stops
    interval: 5m
    input_series:
      - *up
      - *model
      - { series: 'shoal_score_count{job="shoal"}', values: 0+5x70 350x30 }
      - { series: 'shoal_score_sum{job="shoal"}', values: 0+4x50 200x50 }
      - { series: 'shoal_documents_total{job="shoal", outcome="assigned"}', values: 0+5x50 250x50 }
      - { series: 'shoal_documents_total{job="shoal", outcome="spawned"}', values: 0x50 5+5x19 100x30 }
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-1"}', values: 0x50 5+5x19 100x30 }
      - { series: 'shoal_dead_letters_total{job="shoal", cause="a"}', values: 0+2x100 }
      - { series: 'shoal_consumer_lag{job="shoal", partition="0"}', values: 3x100 }
    promql_expr_test:
      - { eval_time: 8h, expr: *ever_fired }

  - name: an existing cluster and a new one spike, while a third keeps its share
    interval: 5m
    input_series:
      - *up
      - *scored
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-1"}', values: 0+20x50 1150+150x10 }
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-2"}', values: _x50 0+150x10 }
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-3"}', values: 0+150x60 }
      - { series: 'shoal_cluster_info{job="shoal", cluster="c-1", label="card declined"}', values: 1x60 }
    alert_rule_test:
      - { eval_time: 4h, alertname: ShoalTopicSpike }
      - eval_time: 4h40m
        alertname: ShoalTopicSpike
        exp_alerts:
          - exp_labels: { job: shoal, cluster: c-1, severity: info }
            exp_annotations:
              summary: Cluster c-1 (card declined) has over three times its usual share of the stream.
          - exp_labels: { job: shoal, cluster: c-2, severity: info }
            exp_annotations:
              summary: Cluster c-2 has over three times its usual share of the stream.

  - name: spawns rise from 2% to 40%
    interval: 5m
    input_series:
      - *up
      - *scored
      - { series: 'shoal_documents_total{job="shoal", outcome="spawned"}', values: 0+10x50 700+200x20 }
    promql_expr_test:
      - { eval_time: 4h, expr: *ever_fired }
      - { eval_time: 5h, expr: *ever_fired, exp_samples: [{ labels: '{alertname="ShoalSpawnSurge"}', value: 1 }] }

  - name: one cluster receives 90% from the start
    interval: 5m
    input_series:
      - *up
      - *scored
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-1"}', values: 0+450x20 }
    promql_expr_test:
      - { eval_time: 1h, expr: *ever_fired, exp_samples: [{ labels: '{alertname="ShoalOneClusterTakesAll"}', value: 1 }] }

  - name: the mean score falls from 0.6 to 0.4, and a re-bootstrap resolves the alert
    interval: 5m
    input_series:
      - *up
      - *scored
      - { series: 'shoal_score_sum{job="shoal"}', values: 0+300x50 15200+200x30 }
      - { series: 'shoal_generation_timestamp_seconds{job="shoal"}', values: 0x70 21000x10 }
    promql_expr_test:
      - { eval_time: 4h, expr: *ever_fired }
      - { eval_time: 5h45m, expr: *ever_fired, exp_samples: [{ labels: '{alertname="ShoalScoresFalling"}', value: 1 }] }
      - { eval_time: 6h, expr: ALERTS }

  - name: the start of high traffic is not compared with a low-traffic baseline
    interval: 5m
    input_series:
      - *up
      - *model
      - { series: 'shoal_score_count{job="shoal"}', values: 0+1x50 550+500x20 }
      - { series: 'shoal_score_sum{job="shoal"}', values: 0+0.9x50 495+200x20 }
      - { series: 'shoal_documents_total{job="shoal", outcome="spawned"}', values: 0x50 100+100x20 }
      - { series: 'shoal_cluster_documents_total{job="shoal", cluster="c-1"}', values: 0x50 200+200x20 }
    promql_expr_test:
      - { eval_time: 4h40m, expr: *ever_fired }
      - { eval_time: 5h15m, expr: 'ALERTS{alertname="ShoalScoresFalling"}' }

  - name: a few low scores after high traffic fire no alert
    interval: 5m
    input_series:
      - *up
      - *model
      - { series: 'shoal_score_count{job="shoal"}', values: 0+500x50 25002+2x40 }
      - { series: 'shoal_score_sum{job="shoal"}', values: 0+300x50 15000+0.1x40 }
    promql_expr_test:
      - { eval_time: 7h, expr: *ever_fired }
