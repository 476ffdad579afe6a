# Sessions whose heads hold totals. The backup is of a job that stopped at the broken line of the input. By then `a` had
# one session, `b` had two that a later row bridges, and `c` had a paged map.
name: fixture
batch: {max_records: 102, max_pending: 1}

spouts:
  events:
    file: {path: events.csv}
    format: csv
    fields: {k: string, v: int, ts: {type: timestamp, unit: s}}
    event_time: {field: ts, delay: 1d}
    on_error: ${ON_ERROR:-skip}

streams:
  visits:
    from: events
    steps:
      - group_by: [k]
      - window: {state: open, session: {gap: 1m}, fields: {v: sum(v)}}
      - group_by: [k]
      - persistent_aggregate: {state: totals, fields: {sessions: count(*), largest: max(v), total: sum(v)}}
