# Alert rules for Prometheus. Scrape each topology as a job of its own, whose name starts with `tine`.
groups:
  - name: tine
    rules:
      - alert: TineDown
        expr: up{job=~"tine.*"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} does not answer"
          runbook: docs/runbook.md#tinedown
      - alert: TineShardHasNoOwner
        expr: max by (job, shard) (tine_shard_owned) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "No daemon of {{ $labels.job }} runs one of its shards"
          runbook: docs/runbook.md#tineshardhasnoowner
      - alert: TineBatchesFail
        expr: tine_consecutive_failures >= 3
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} keeps failing to commit"
          runbook: docs/runbook.md#tinebatchesfail
      - alert: TineStalled
        expr: >-
          sum by (job, shard) (tine_spout_lag_records) > 0
          and sum by (job, shard) (increase(tine_batches_committed_total[5m])) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} has input and commits nothing"
          runbook: docs/runbook.md#tinestalled
      - alert: TineFallsBehind
        expr: >-
          sum by (job, spout) (tine_spout_lag_records) > 100000
          and sum by (job, spout) (deriv(tine_spout_lag_records[10m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The lag of {{ $labels.spout }} in {{ $labels.job }} keeps growing"
          runbook: docs/runbook.md#tinefallsbehind
      - alert: TineWatermarkIsStuck
        expr: >-
          changes(tine_watermark_timestamp_seconds[15m]) == 0
          and increase(tine_records_in_total[15m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.spout }} in {{ $labels.job }} has records, and its watermark stands still"
          runbook: docs/runbook.md#tinewatermarkisstuck
      - alert: TineOutboxIsStuck
        expr: tine_outbox_rows > 0 and resets(tine_outbox_rows[5m]) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A sink of {{ $labels.job }} does not take its rows"
          runbook: docs/runbook.md#tineoutboxisstuck
      - alert: TineCheckFails
        expr: sum by (job, check) (tine_check_rows) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The check {{ $labels.check }} of {{ $labels.job }} has rows"
          runbook: docs/runbook.md#tinecheckfails
      - alert: TineSetsRecordsAside
        expr: sum by (job, step) (increase(tine_bad_records_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.step }} in {{ $labels.job }} has had bad records"
          runbook: docs/runbook.md#tinesetsrecordsaside
      - alert: TineHasLateRows
        expr: sum by (job, step) (increase(tine_late_rows_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.step }} in {{ $labels.job }} has had late rows"
          runbook: docs/runbook.md#tinehaslaterows
      - alert: TineStandbyIsBehind
        expr: tine_standby_lag_records > 1000000
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} would be slow to take over"
          runbook: docs/runbook.md#tinestandbyisbehind
