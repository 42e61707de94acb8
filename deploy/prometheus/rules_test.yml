# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]

tests:
  - name: a process that stops answering
    interval: 1m
    input_series:
      - series: 'up{job="pleat"}'
        values: 1x10 0x10
    alert_rule_test:
      - { alertname: PleatDown, eval_time: 11m }
      - alertname: PleatDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: pleat }
            exp_annotations:
              summary: Prometheus cannot scrape a Pleat process.

  - name: callers' own mistakes are no outage
    interval: 1m
    input_series:
      - series: 'grpc_server_handled_total{grpc_service="pleat.context.v1.ContextService"}'
        values: 0+100x40
      - series: 'pleat_errors_total{reason="INVALID_REQUEST"}'
        values: 0+50x40
      - series: 'pleat_errors_total{reason="STORE_UNAVAILABLE"}'
        values: 0x20 0+20x20
    alert_rule_test:
      - { alertname: PleatUnavailable, eval_time: 20m }
      - alertname: PleatUnavailable
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical, reason: STORE_UNAVAILABLE }
            exp_annotations:
              summary: Over 5% of calls fail through no fault of their callers.

  - name: one overflow is no alert, and many are
    interval: 1m
    input_series:
      - series: 'pleat_context_fits_total{outcome="failed"}'
        values: 0x5 1x15 1+2x10
    alert_rule_test:
      - { alertname: PleatUnrecoveredOverflows, eval_time: 20m }
      - alertname: PleatUnrecoveredOverflows
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Chats fail because they cannot be made to fit.

  - name: dropping alerts only when a fold was wanted
    interval: 1m
    input_series:
      - series: 'pleat_context_dropped_messages_total'
        values: 0+10x60
      - series: 'pleat_context_folds_total{result="failure"}'
        values: 0x30 0+1x30
    alert_rule_test:
      - { alertname: PleatDroppingMessages, eval_time: 30m }
      - alertname: PleatDroppingMessages
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Messages are left out of prompts because folds fail.

  - name: the fold rate counts successful folds
    interval: 1m
    input_series:
      - series: 'pleat_context_fits_total{outcome="folded"}'
        values: 0+60x70
      - series: 'pleat_context_folds_total{result="failure"}'
        values: 0+60x70
      - series: 'pleat_context_folds_total{result="success"}'
        values: 0+15x30 480+30x40
    alert_rule_test:
      - { alertname: PleatFoldRateHigh, eval_time: 35m }
      - alertname: PleatFoldRateHigh
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Over 30% of fits pay for a summary.
    promql_expr_test:
      - expr: pleat:folds_per_fit:ratio_rate5m
        eval_time: 20m
        exp_samples:
          - { labels: 'pleat:folds_per_fit:ratio_rate5m', value: 0.25 }

  - name: the cap is no fault of the model
    interval: 1m
    input_series:
      - series: 'pleat_distill_dropped_total{reason="schema"}'
        values: 0+60x60
      - series: 'pleat_distill_dropped_total{reason="capped"}'
        values: 0+60x60
      - series: 'pleat_distill_withheld_total{reason="known"}'
        values: 0+15x60
      - series: 'pleat_distill_proposals_total'
        values: 0+15x60
    alert_rule_test:
      - { alertname: PleatDropRateHigh, eval_time: 20m }
      - alertname: PleatDropRateHigh
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, reason: schema }
            exp_annotations:
              summary: The filter drops over 25% of the model's items for one reason.
    promql_expr_test:
      - expr: pleat:distill_dropped:rate5m
        eval_time: 20m
        exp_samples:
          - { labels: 'pleat:distill_dropped:rate5m{reason="schema"}', value: 1 }
          - { labels: 'pleat:distill_dropped:rate5m{reason="capped"}', value: 1 }

  - name: checks that fail
    interval: 1m
    input_series:
      - series: 'pleat_distill_checks_total{result="failed"}'
        values: 0+1x60
      - series: 'pleat_distill_checks_total{result="confirmed"}'
        values: 0+2x60
    alert_rule_test:
      - { alertname: PleatChecksFailing, eval_time: 20m }
      - alertname: PleatChecksFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Over 25% of proposals reach reviewers unchecked, because the check fails.

  - name: a queue that nobody reviews
    interval: 1m
    input_series:
      - series: 'pleat_distill_queue_age_seconds'
        values: 604000+60x40
      - series: 'pleat_distill_model_decisions_total{model="m",decision="approve"}'
        values: 0+1x40
      - series: 'pleat_distill_model_decisions_total{model="m",decision="reject"}'
        values: 0+1x40
      - series: 'pleat_distill_model_decisions_total{model="m",decision="reopen"}'
        values: 0+1x40
    alert_rule_test:
      - { alertname: PleatReviewQueueOld, eval_time: 10m }
      - alertname: PleatReviewQueueOld
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: info }
            exp_annotations:
              summary: A proposal has waited over a week for a decision.
    promql_expr_test:
      - expr: pleat:approvals_per_decision:ratio_rate1d
        eval_time: 30m
        exp_samples:
          - { labels: 'pleat:approvals_per_decision:ratio_rate1d{model="m"}', value: 0.5 }
