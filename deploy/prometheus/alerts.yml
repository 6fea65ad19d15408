# Every alert on a share or a trend also requires a minimum document count, so low traffic does not fire it.
# The workers of one model form one job, whose name starts with "shoal".
groups:
  - name: shoal-service
    rules:
      - alert: ShoalNoWorkers
        expr: max by (job) (up{job=~"shoal.*"}) == 0 or absent(up{job=~"shoal.*"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No worker can be scraped, so input accumulates in Kafka. Check the worker logs.

      - alert: ShoalWorkerDown
        expr: up{job=~"shoal.*"} == 0 and on (job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.instance }} cannot be scraped. Other workers take over its partitions.

      - alert: ShoalNoModel
        expr: max by (job) (shoal_generation) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The store has no model. Run `shoal bootstrap` on the workers' store and namespace.

      - alert: ShoalWorkerNotReady
        expr: shoal_ready == 0 unless on (job) max by (job) (shoal_generation) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Worker {{ $labels.instance }} is not ready. Its /readyz endpoint reports the cause.

      - alert: ShoalStoreNearLimit
        expr: max by (job) (shoal_store_used_bytes / (shoal_store_limit_bytes > 0)) > 0.85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            The store is {{ $value | humanizePercentage }} full, and the workers pause when it is full.
            Raise its memory limit or retain fewer documents.

      - alert: ShoalBootstrapFailed
        expr: max by (job) (shoal_last_bootstrap_success) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The last bootstrap published no generation, so the previous model stays live. Check its log.

      - alert: ShoalBootstrapStale
        expr: |
          time() - max by (job) (shoal_generation_timestamp_seconds) > 2 * 86400
          and sum by (job) (increase(shoal_documents_total[2d])) >= 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The model was built {{ $value | humanizeDuration }} ago. Check that the re-bootstrap runs.

  - name: shoal-input
    rules:
      - record: job:shoal_documents:increase30m
        expr: sum by (job) (increase(shoal_documents_total[30m]))

      # The baseline is the same time a week ago, so regular idle nights and weekends do not fire the alert.
      # With less history, it is the same time yesterday, or else the mean so far.
      - alert: ShoalInputSilent
        expr: |
          job:shoal_documents:increase30m == 0
          and (
            job:shoal_documents:increase30m offset 1w
            or job:shoal_documents:increase30m offset 1d
            or avg_over_time(job:shoal_documents:increase30m[1d])
          ) >= 100
          unless sum by (job) (shoal_consumer_lag) > 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No input for 45 minutes, at a time that usually has traffic. Check the producers.

      - alert: ShoalLagging
        expr: |
          sum by (job) (shoal_consumer_lag) > 100
          and sum by (job) (shoal_consumer_lag) > 300 * sum by (job) (rate(shoal_documents_total[5m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Consumer lag is {{ $value | humanize }} records, over five minutes of work. Run `shoal status`."

      - alert: ShoalDeadLetters
        expr: |
          sum by (job) (increase(shoal_dead_letters_total[30m])) >= 20
          and sum by (job) (increase(shoal_dead_letters_total[30m])) > 0.02 * job:shoal_documents:increase30m
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 2% of the input is invalid. Each dead letter states its cause.

      # Most gaps are detected at start-up, before the first scrape, where `increase` alone would miss them.
      - alert: ShoalInputLost
        expr: |
          sum by (job, cause) (
            increase(shoal_input_gaps_total[1h]) > 0
            or shoal_input_gaps_total > 0 and on (job, instance) time() - process_start_time_seconds < 3600
          )
        labels: { severity: critical }
        annotations:
          summary: Some input records were never consumed ({{ $labels.cause }}). The worker's log has the offsets.

  - name: shoal-clusters
    rules:
      - record: job:shoal_scored:increase30m
        expr: sum by (job) (increase(shoal_score_count[30m]))

      - record: job:shoal_scored:increase1d_before
        expr: sum by (job) (increase(shoal_score_count[1d] offset 30m))

      - record: job_cluster:shoal_documents:increase30m
        expr: sum by (job, cluster) (increase(shoal_cluster_documents_total[30m]))

      # Workers export counters only for their busiest clusters, so one with no history was small or is new.
      - alert: ShoalTopicSpike
        expr: |
          job_cluster:shoal_documents:increase30m >= 50
          and job_cluster:shoal_documents:increase30m / on (job) group_left job:shoal_scored:increase30m > 0.1
          and on (job) job:shoal_scored:increase1d_before >= 200
          unless job_cluster:shoal_documents:increase30m / on (job) group_left job:shoal_scored:increase30m
            < 3 * sum by (job, cluster) (increase(shoal_cluster_documents_total[1d] offset 30m))
              / on (job) group_left job:shoal_scored:increase1d_before
        for: 5m
        labels: { severity: info }
        annotations:
          summary: >-
            Cluster {{ $labels.cluster }}
            {{- with printf "shoal_cluster_info{cluster=%q}" $labels.cluster | query }}
            ({{ . | first | label "label" }}){{ end }}
            has over three times its usual share of the stream.

      - alert: ShoalSpawnSurge
        expr: |
          sum by (job) (increase(shoal_documents_total{outcome="spawned"}[30m])) >= 50
          and sum by (job) (increase(shoal_documents_total{outcome="spawned"}[30m]))
            / job:shoal_scored:increase30m
            > clamp_min(
              3 * sum by (job) (increase(shoal_documents_total{outcome="spawned"}[1d] offset 30m))
                / (job:shoal_scored:increase1d_before >= 200),
              0.1
            )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The spawn rate is over three times its usual value. Check whether the input has changed.

      - alert: ShoalOneClusterTakesAll
        expr: |
          job_cluster:shoal_documents:increase30m / on (job) group_left job:shoal_scored:increase30m > 0.8
          and on (job) job:shoal_scored:increase30m >= 200
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: >-
            Cluster {{ $labels.cluster }} receives {{ $value | humanizePercentage }} of the stream.
            Check for boilerplate that all documents share, or for a wrong text field.

      # Suppressed for an hour after a bootstrap, while the window still has the previous model's scores.
      - alert: ShoalScoresFalling
        expr: |
          sum by (job) (increase(shoal_score_sum[1h])) / (sum by (job) (increase(shoal_score_count[1h])) >= 200)
            < 0.85 * sum by (job) (increase(shoal_score_sum[1w] offset 1h))
              / (sum by (job) (increase(shoal_score_count[1w] offset 1h)) >= 1000)
          and time() - max by (job) (shoal_generation_timestamp_seconds) > 3600
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The mean score is over 15% below last week's. Run `shoal bootstrap --from-store`.
