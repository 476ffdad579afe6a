name: ${JOB}

spouts:
  payments:
    kafka: {topics: [${JOB}-in]}
    fields: {id: int, merchant: string, user: int, cents: int, ts: timestamp}
    event_time: {field: ts, delay: 2s}
    on_error: skip

streams:
  unique:
    from: payments
    steps:
      - dedup: {state: seen, key: [id], ttl: 1m}
  totals:
    from: unique
    steps:
      - group_by: [merchant]
      - persistent_aggregate: {state: totals, fields: {count: count(*), cents: sum(cents)}}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
  recent_users:
    from: unique
    steps:
      - group_by: [user]
      - persistent_aggregate: {state: users, ttl: 30s, fields: {merchants: count(distinct merchant)}}
  # Each payment is in one tumbling window, three sliding ones and one session. Their sums are added up again.
  tumbling:
    from: unique
    steps:
      - group_by: [merchant]
      - window: {state: tumbling, tumbling: 10s, late: stop, fields: {cents: sum(cents)}}
      - map: {kind: "'tumbling'", cents: cents}
  sliding:
    from: unique
    steps:
      - group_by: [merchant]
      - window: {state: sliding, sliding: {length: 30s, slide: 10s}, late: stop, fields: {cents: sum(cents)}}
      - map: {kind: "'sliding'", cents: cents}
  sessions:
    from: unique
    steps:
      - group_by: [user]
      - window: {state: sessions, session: {gap: 5s}, late: stop, fields: {cents: sum(cents)}}
      - map: {kind: "'session'", cents: cents}
  fired:
    from: [tumbling, sliding, sessions, closed]
    steps:
      - group_by: [kind]
      - persistent_aggregate: {state: fired, fields: {cents: sum(cents)}}

views:
  # Each payment is in two windows, one session, one row of OVER, and one row of a join with itself.
  closed:
    sql: |
      SELECT kind, CAST(cents AS bigint) AS cents FROM (
        SELECT 'view of hops' AS kind, sum(cents) AS cents
        FROM HOP(unique, ts, INTERVAL '10 seconds', INTERVAL '20 seconds') GROUP BY merchant, window_start
        UNION ALL
        SELECT 'view of sessions', sum(cents) FROM SESSION(unique, ts, INTERVAL '5 seconds', "user") GROUP BY "user", window_start
        UNION ALL
        SELECT 'view of frames', cents + 0 * count(*) OVER (PARTITION BY "user" ORDER BY ts RANGE INTERVAL '5 seconds' PRECEDING)
        FROM unique
        UNION ALL
        SELECT 'view of a join', b.cents
        FROM unique a LEFT JOIN unique b ON b.id = a.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '10 seconds'
      ) AS kinds
    close_after: 5s
    late: stop
    emit: closed
  running:
    sql: |
      SELECT merchant, window_start, count(DISTINCT "user") AS users
      FROM TUMBLE(unique, ts, INTERVAL '10 seconds') GROUP BY merchant, window_start
    close_after: 5s
    late: stop
    retain: 1m

queries:
  total:
    steps:
      - state_query: {state: totals, key: [args]}
