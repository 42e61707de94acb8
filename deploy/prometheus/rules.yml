# The thresholds are starting points. docs/monitoring.md says what to do about each alert.
groups:
  - name: pleat-records
    rules:
      - record: pleat:folds_per_fit:ratio_rate5m
        expr: >
          sum(rate(pleat_context_folds_total{result="success"}[5m]))
          / sum(rate(pleat_context_fits_total[5m]))

      - record: pleat:distill_dropped:rate5m
        expr: sum by (reason) (rate(pleat_distill_dropped_total[5m]))

      # Each item of a model's answer is dropped, withheld or proposed.
      - record: pleat:distill_dropped_per_item:ratio_rate1h
        expr: >
          sum by (reason) (rate(pleat_distill_dropped_total[1h]))
          / ignoring (reason) group_left () (
            sum(rate(pleat_distill_dropped_total[1h]))
            + sum(rate(pleat_distill_withheld_total[1h]))
            + sum(rate(pleat_distill_proposals_total[1h]))
          )

      - record: pleat:approvals_per_decision:ratio_rate1d
        expr: >
          sum by (model) (rate(pleat_distill_model_decisions_total{decision="approve"}[1d]))
          / sum by (model) (rate(pleat_distill_model_decisions_total{decision!="reopen"}[1d]))

  - name: pleat-alerts
    rules:
      - alert: PleatDown
        expr: up{job="pleat"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape a Pleat process.

      - alert: PleatUnavailable
        expr: >
          sum by (reason) (rate(pleat_errors_total{reason=~"INTERNAL|OVERLOADED|.*_UNAVAILABLE|MODEL_AUTH"}[5m]))
          / ignoring (reason) group_left sum(rate(grpc_server_handled_total{grpc_service=~"pleat.*"}[5m]))
          > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of calls fail through no fault of their callers.

      - alert: PleatUnrecoveredOverflows
        expr: sum(increase(pleat_context_fits_total{outcome="failed"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: Chats fail because they cannot be made to fit.

      - alert: PleatDroppingMessages
        expr: >
          sum(rate(pleat_context_dropped_messages_total[5m])) > 0
          and sum(rate(pleat_context_folds_total{result=~"failure|no_summary|suppressed"}[15m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Messages are left out of prompts because folds fail.

      - alert: PleatFoldRateHigh
        expr: pleat:folds_per_fit:ratio_rate5m > 0.3
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over 30% of fits pay for a summary.

      - alert: PleatDropRateHigh
        expr: pleat:distill_dropped_per_item:ratio_rate1h{reason!="capped"} > 0.25
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The filter drops over 25% of the model's items for one reason.

      - alert: PleatChecksFailing
        expr: >
          sum(rate(pleat_distill_checks_total{result="failed"}[1h]))
          / sum(rate(pleat_distill_checks_total[1h])) > 0.25
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over 25% of proposals reach reviewers unchecked, because the check fails.

      - alert: PleatReviewQueueOld
        expr: max(pleat_distill_queue_age_seconds) > 7 * 86400
        for: 10m
        labels: { severity: info }
        annotations:
          summary: A proposal has waited over a week for a decision.
