# Run with `promtool test rules`. Each alert is quiet at first, and later fires for one series and not for its neighbour.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tine",instance="a"}', values: 1 1 0x30}
      - {series: 'up{job="tine",instance="b"}', values: 1x32}
      - {series: 'up{job="other",instance="c"}', values: 0x32}
    alert_rule_test:
      - {alertname: TineDown, eval_time: 1m}
      - alertname: TineDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, job: tine, instance: a}
            exp_annotations:
              summary: a of tine does not answer
              runbook: docs/runbook.md#tinedown
  - interval: 1m
    input_series:
      - {series: 'tine_shard_owned{job="tine",instance="a",shard="0"}', values: 1x32}
      - {series: 'tine_shard_owned{job="tine",instance="b",shard="0"}', values: 0x32}
      - {series: 'tine_shard_owned{job="tine",instance="a",shard="1"}', values: 1 1 0x30}
    alert_rule_test:
      - {alertname: TineShardHasNoOwner, eval_time: 1m}
      - alertname: TineShardHasNoOwner
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, job: tine, shard: "1"}
            exp_annotations:
              summary: No daemon of tine runs one of its shards
              runbook: docs/runbook.md#tineshardhasnoowner
  - interval: 1m
    input_series:
      - {series: 'tine_consecutive_failures{job="tine",instance="a"}', values: 0 0 1+1x30}
      - {series: 'tine_consecutive_failures{job="tine",instance="b"}', values: 0 0 5 0x29}
    alert_rule_test:
      - {alertname: TineBatchesFail, eval_time: 1m}
      - alertname: TineBatchesFail
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, job: tine, instance: a}
            exp_annotations:
              summary: a of tine keeps failing to commit
              runbook: docs/runbook.md#tinebatchesfail
  - interval: 1m
    input_series:
      - {series: 'tine_spout_lag_records{job="tine",spout="s"}', values: 7x32}
      - {series: 'tine_batches_committed_total{job="tine"}', values: 0 5 9x30}
      - {series: 'tine_spout_lag_records{job="idle",spout="s"}', values: 0x32}
      - {series: 'tine_batches_committed_total{job="idle"}', values: 9x32}
    alert_rule_test:
      - {alertname: TineStalled, eval_time: 1m}
      - alertname: TineStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, job: tine}
            exp_annotations:
              summary: tine has input and commits nothing
              runbook: docs/runbook.md#tinestalled
  - interval: 1m
    input_series:
      - {series: 'tine_spout_lag_records{job="tine",spout="s"}', values: 0+50000x32}
      - {series: 'tine_spout_lag_records{job="tine",spout="drains"}', values: 9000000-50000x32}
    alert_rule_test:
      - {alertname: TineFallsBehind, eval_time: 1m}
      - alertname: TineFallsBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, job: tine, spout: s}
            exp_annotations:
              summary: The lag of s in tine keeps growing
              runbook: docs/runbook.md#tinefallsbehind
  - interval: 1m
    input_series:
      - {series: 'tine_watermark_timestamp_seconds{job="tine",spout="s"}', values: 100x32}
      - {series: 'tine_records_in_total{job="tine",spout="s"}', values: 0+10x32}
      - {series: 'tine_watermark_timestamp_seconds{job="tine",spout="quiet"}', values: 100x32}
      - {series: 'tine_records_in_total{job="tine",spout="quiet"}', values: 5x32}
    alert_rule_test:
      - {alertname: TineWatermarkIsStuck, eval_time: 1m}
      - alertname: TineWatermarkIsStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, job: tine, spout: s}
            exp_annotations:
              summary: s in tine has records, and its watermark stands still
              runbook: docs/runbook.md#tinewatermarkisstuck
  - interval: 1m
    input_series:
      - {series: 'tine_outbox_rows{job="tine"}', values: 0 0 10+10x30}
      - {series: 'tine_outbox_rows{job="busy"}', values: 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4 9 4}
    alert_rule_test:
      - {alertname: TineOutboxIsStuck, eval_time: 1m}
      - alertname: TineOutboxIsStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, job: tine}
            exp_annotations:
              summary: A sink of tine does not take its rows
              runbook: docs/runbook.md#tineoutboxisstuck
  - interval: 1m
    input_series:
      - {series: 'tine_bad_records_total{job="tine",step="s"}', values: 0x20 1x11}
      - {series: 'tine_bad_records_total{job="tine",step="earlier"}', values: 4x32}
    alert_rule_test:
      - {alertname: TineSetsRecordsAside, eval_time: 1m}
      - alertname: TineSetsRecordsAside
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, job: tine, step: s}
            exp_annotations:
              summary: s in tine has had bad records
              runbook: docs/runbook.md#tinesetsrecordsaside
  - interval: 1m
    input_series:
      - {series: 'tine_check_rows{job="tine",check="lasting"}', values: 0x20 1x11}
      - {series: 'tine_check_rows{job="tine",check="passing"}', values: 0x29 1 0}
    alert_rule_test:
      - {alertname: TineCheckFails, eval_time: 1m}
      - alertname: TineCheckFails
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, job: tine, check: lasting}
            exp_annotations:
              summary: The check lasting of tine has rows
              runbook: docs/runbook.md#tinecheckfails
  - interval: 1m
    input_series:
      - {series: 'tine_late_rows_total{job="tine",step="s"}', values: 0x20 1x11}
      - {series: 'tine_late_rows_total{job="tine",step="earlier"}', values: 4x32}
    alert_rule_test:
      - {alertname: TineHasLateRows, eval_time: 1m}
      - alertname: TineHasLateRows
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, job: tine, step: s}
            exp_annotations:
              summary: s in tine has had late rows
              runbook: docs/runbook.md#tinehaslaterows
  - interval: 1m
    input_series:
      - {series: 'tine_standby_lag_records{job="tine",instance="a"}', values: 2000000x32}
      - {series: 'tine_standby_lag_records{job="tine",instance="b"}', values: 900x32}
    alert_rule_test:
      - {alertname: TineStandbyIsBehind, eval_time: 1m}
      - alertname: TineStandbyIsBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, job: tine, instance: a}
            exp_annotations:
              summary: a of tine would be slow to take over
              runbook: docs/runbook.md#tinestandbyisbehind
