# Every kind of state. No answer depends on where batches end, or on the order between partitions.
name: ${JOB}
ledger: ${LEDGER}
shards: ${SHARDS}
batch: {interval: 20ms, max_records: 40}

spouts:
  input:
    kafka: {topics: ['${JOB}'], mode: '${MODE}'}
    fields:
      id: int
      k: int
      user: int
      v: int
      price: decimal(18,2)
      f: float
      ts: {type: timestamp, unit: s}
    event_time: {field: ts, delay: 5s}
    on_error: {dead_letter: {postgres: {url: '${PG}', table: dead}}}

streams:
  # The records with no id only move the watermark.
  events:
    from: input
    steps:
      - filter: id IS NOT NULL

  totals:
    from: events
    steps:
      - group_by: [user]
      - persistent_aggregate:
          state: totals
          fields:
            n: count(*)
            odd: count(v) FILTER (WHERE v % 2 = 1)
            kinds: count(distinct v)
            sum: sum(v)
            money: sum(price)
            floats: sum(f)
            mean: avg(v)
            mean_float: avg(f)
            least: min(price)
            most: max(v)
            first: first_value(id)
            last: last_value(id)
            lowest: first_value(id ORDER BY v, id)
            highest: last_value(id ORDER BY v, id)
            ids: array_agg(id)
            spread: stddev(f)
  # The model has no answer for these, whose digits are Tine's own choice.
  estimates:
    from: events
    steps:
      - group_by: [k]
      - persistent_aggregate:
          state: estimates
          fields:
            about: approx_distinct(id)
            median: approx_percentile(f, 0.5)
            mean_price: avg(price)
  recent:
    from: events
    steps:
      - each: {hundred: id / 100}
      - group_by: [hundred]
      - persistent_aggregate: {state: recent, ttl: 850s, fields: {kinds: count(distinct user)}}
  latest:
    from: events
    steps:
      - map: {slot: id % 500, id: id, v: v}
      - partition_persist: {state: latest, key: [slot], delete_when: v = 0}

  # Each of these gives rows of a `kind`, with two numbers.
  copied:
    from: events
    steps:
      - map: {kind: "'copied'", a: id, b: v}
  unique:
    from: events
    steps:
      - dedup: {state: seen, key: [user], ttl: 1m}
      - map: {kind: "'unique'", a: user, b: id}
  tumbling:
    from: events
    steps:
      - group_by: [k]
      - window: {state: tumbling, tumbling: 130s, late: stop, fields: {a: sum(id), b: count(distinct v)}}
      - map: {kind: "'tumbling'", a: a, b: b}
  sliding:
    from: events
    steps:
      - group_by: [k]
      - window: {state: sliding, sliding: {length: 90s, slide: 30s}, late: stop, fields: {a: sum(id), b: count(*)}}
      - map: {kind: "'sliding'", a: a, b: b}
  # With a distinct count, a sliding window stores its rows.
  stored:
    from: events
    steps:
      - group_by: [k]
      - window: {state: stored, sliding: {length: 90s, slide: 30s}, late: stop, fields: {a: sum(id), b: count(distinct v)}}
      - map: {kind: "'stored'", a: a, b: b}
  sessions:
    from: events
    steps:
      - group_by: [k]
      - window: {state: sessions, session: {gap: 12s}, late: stop, fields: {a: sum(id), b: count(*)}}
      - map: {kind: "'session'", a: a, b: b}
  counted:
    from: events
    steps:
      - group_by: [user]
      - window: {state: counted, sliding: {length: 6, slide: 3}, fields: {a: sum(id), b: count(*)}}
      - map: {kind: "'counted'", a: a, b: b}
  odd:
    from: events
    steps:
      - filter: v % 2 = 1
      - map: {k: k, other: id}
  joined:
    from: events
    steps:
      - filter: v % 2 = 0
      - join: {with: odd, key: [k], within: 20s, state: joined, type: left}
      - map: {kind: "'joined'", a: id, b: 'coalesce(other, -1)'}
  history:
    from: events
    steps:
      - filter: id % 7 = 0
      - map: {k: k, since: id}
      - partition_persist: {state: history, key: [k], history: 1h}
  looked_up:
    from: events
    steps:
      - state_query: {state: history, key: [k], as_of: ts}
      - map: {kind: "'as_of'", a: id, b: 'coalesce(since, -1)'}
  results:
    from: [copied, unique, tumbling, sliding, stored, sessions, counted, joined, looked_up]
    to:
      - postgres: {url: '${PG}', table: results}
