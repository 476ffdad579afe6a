# What format 2 adds. The files beside this one were stored by a job that began in format 1, and that stopped at the
# broken line of the input after one batch in format 2.
name: ${JOB:-fixture}
ledger: ${LEDGER:-local}
parallelism: 2
batch: {max_records: ${RECORDS:-10}, max_pending: 1}

spouts:
  events:
    file: {path: events.jsonl}
    fields:
      id: int
      k: string
      v: int
      ts: {type: timestamp, unit: s}
    event_time: {field: ts, delay: 5m}
    on_error: ${ON_ERROR:-skip}

streams:
  # A floor.
  unique:
    from: events
    steps:
      - dedup: {state: seen, key: [id], ttl: 10s}
  # Pieces.
  totals:
    from: unique
    steps:
      - group_by: [k]
      - persistent_aggregate: {state: totals, fields: {n: count(*), all: array_agg(v ORDER BY id)}}
  # The next three have paged maps.
  table:
    from: unique
    steps:
      - map: {k: k, price: v}
      - partition_persist: {state: table, key: [k], history: 1h}
  sessions:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: sessions, session: {gap: 1s}, fields: {x: sum(v)}}
      - map: {kind: "'session'", x: x}
  joined:
    from: unique
    steps:
      - join: {with: others, key: [k], within: 1m, state: joined}
      - map: {kind: "'joined'", x: id * other}
  others:
    from: unique
    steps:
      - map: {k: k, other: v}
  priced:
    from: unique
    steps:
      - each: {earlier: ts - INTERVAL '3 minutes'}
      - state_query: {state: table, key: [k], as_of: earlier}
      - map: {kind: "'priced'", x: price}
  results:
    from: [sessions, joined, priced]
    steps:
      - group_by: [kind]
      - persistent_aggregate: {state: results, fields: {n: count(*), sum: sum(x), squares: sum(x * x)}}
