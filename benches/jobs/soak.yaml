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
    from: [tumbling, sliding, sessions]
    steps:
      - group_by: [kind]
      - persistent_aggregate: {state: fired, fields: {cents: sum(cents)}}

queries:
  total:
    steps:
      - state_query: {state: totals, key: [args]}
