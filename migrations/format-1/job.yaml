# Every kind of state. The files beside this one were stored by a run that stopped at the broken line of the input.
name: ${JOB:-fixture}
ledger: ${LEDGER:-local}
parallelism: 2
batch: {max_records: 10, max_pending: 1}

spouts:
  events:
    file: {path: events.jsonl}
    fields:
      id: int
      k: string
      v: decimal(18,2)
      f: float
      ts: {type: timestamp, unit: s}
    event_time: {field: ts, delay: 5s}
    on_error: ${ON_ERROR:-skip}

streams:
  unique:
    from: events
    steps:
      - dedup: {state: seen, key: [id], ttl: 1m}
  totals:
    from: unique
    steps:
      - group_by: [k]
      - persistent_aggregate:
          state: totals
          fields:
            n: count(*)
            ids: count(distinct id % 7)
            sum: sum(v)
            floats: sum(f)
            mean: avg(v)
            least: min(v)
            latest: max(ts)
            first: first_value(v ORDER BY ts, id)
            last: last_value(id)
            few: array_agg(id) FILTER (WHERE id % 9 = 0)
            spread: stddev(f)
            about: approx_distinct(id)
            median: approx_percentile(f, 0.5)
    to: stdout
  table:
    from: unique
    steps:
      - filter: id % 4 = 0
      - map: {k: k, price: v}
      - partition_persist: {state: table, key: [k], history: 1h}
  tumbling:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: tumbling, tumbling: 40s, fields: {x: sum(id)}}
      - map: {kind: "'tumbling'", x: x}
  sliding:
    from: unique
    steps:
      - window: {state: sliding, sliding: {length: 30s, slide: 10s}, fields: {x: count(distinct id % 20)}}
      - map: {kind: "'sliding'", x: x}
  sessions:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: sessions, session: {gap: 8s}, fields: {x: sum(id)}}
      - map: {kind: "'session'", x: x}
  counted:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: counted, tumbling: 4, fields: {x: sum(id)}}
      - map: {kind: "'counted'", x: x}
  others:
    from: unique
    steps:
      - map: {k: k, other: id}
  joined:
    from: unique
    steps:
      - join: {with: others, key: [k], within: 10s, state: joined}
      - map: {kind: "'joined'", x: id * other}
  priced:
    from: unique
    steps:
      - state_query: {state: table, key: [k], as_of: ts}
      - map: {kind: "'priced'", x: CAST(price * 100 AS BIGINT)}
  # What can't be queried shows in what comes out of it.
  results:
    from: [tumbling, sliding, sessions, counted, joined, priced]
    steps:
      - group_by: [kind]
      - persistent_aggregate: {state: results, fields: {n: count(*), sum: sum(x), squares: sum(x * x)}}
