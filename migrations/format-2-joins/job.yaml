# A join whose heads hold rows. The backup is of a job that stopped at the broken line of the input. By then `a` had one
# short row, `b` had a long one and more than its head takes, and `c` had a paged map.
name: fixture
batch: {max_records: 103, max_pending: 1}

spouts:
  events:
    file: {path: events.csv}
    format: csv
    fields: {side: string, k: string, v: int, ts: {type: timestamp, unit: s}}
    event_time: {field: ts}
    on_error: ${ON_ERROR:-skip}

streams:
  orders:
    from: events
    steps:
      - filter: side = 'order'
      - map: {k: k, ordered: v, note: "repeat('x', CASE WHEN k = 'b' AND v = 2 THEN 200 ELSE 1 END)"}
  paid:
    from: events
    steps:
      - filter: side = 'payment'
      - map: {k: k, paid: v}
      - join: {with: orders, key: [k], within: 1h, state: waiting}
      - group_by: [k]
      - persistent_aggregate: {state: totals, fields: {x: sum(ordered * paid), noted: sum(length(note))}}
