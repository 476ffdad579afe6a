name: ${JOB}
ledger: kafka
spouts:
  input:
    file: {path: '${INPUT}'}
    format: {csv: {header: false}}
    fields: {merchant: string, ts: {type: timestamp, unit: s}}
    event_time: {field: ts, delay: 1000d}
streams:
  closed:
    from: input
    steps:
      - group_by: [merchant]
      - window: {state: totals, tumbling: 1m, fields: {count: count(*)}}
      - each: {one: 1}
      - group_by: [one]
      - aggregate: {windows: count(*)}
    to: stdout
