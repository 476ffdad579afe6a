# Each transfer takes from one account and gives to another, so the balances of any committed batch add up to 0.
name: ${JOB}
batch: {interval: 30ms}

spouts:
  transfers:
    kafka: {topics: [${JOB}-transfers], mode: ${MODE}}
    fields:
      id: {type: int, required: true}
      payer: string
      payee: string
      amount: decimal(18,2)
      k: int
      v: int
      t: int
      ts: {type: timestamp, from: t, unit: s}
    event_time: {field: ts, delay: 6s}
    on_error:
      dead_letter: {kafka: {topic: ${JOB}-dead}}

streams:
  unique:
    from: transfers
    steps:
      - dedup: {state: seen, key: [id], ttl: 1m}
  posted:
    from: unique
    steps:
      - project: [id]
    to:
      - kafka: {topic: ${JOB}-posted}
      - file: {path: posted.jsonl}
  debits:
    from: unique
    steps:
      - map: {account: payer, change: 0 - amount}
  credits:
    from: unique
    steps:
      - map: {account: payee, change: 0 + amount}
  balances:
    from: [debits, credits]
    steps:
      - group_by: [account]
      - persistent_aggregate:
          state: balances
          fields: {legs: count(*), balance: sum(change)}
    to:
      kafka: {topic: ${JOB}-balances, key: [account], decimals: string}

  # One stream for each step that goes by event time. chaos/timed.rs has what they must give.
  tumbling:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: tumbling, tumbling: 10s, late: stop, fields: {n: count(*), x: count(distinct v % 7)}}
      - map: {k: k, a: to_unixtime(window_start), b: n, c: x}
    to: {kafka: {topic: ${JOB}-tumbling}}
  sliding:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: sliding, sliding: {length: 25s, slide: 10s}, late: stop, fields: {n: count(*), x: sum(v)}}
      - map: {k: k, a: to_unixtime(window_start), b: n, c: x}
    to: {kafka: {topic: ${JOB}-sliding}}
  sessions:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: sessions, session: {gap: 4s}, late: stop, fields: {n: count(*)}}
      - map: {k: k, a: to_unixtime(window_start), b: to_unixtime(window_end), c: n}
    to: {kafka: {topic: ${JOB}-sessions}}
  odd:
    from: unique
    steps:
      - filter: v % 2 = 1
      - project: [k, t]
  joined:
    from: unique
    steps:
      - filter: v % 2 = 0
      - project: [k, t]
      - join: {with: odd, key: [k], within: 3s, state: joined, type: left, as: [k, a, b]}
    to: {kafka: {topic: ${JOB}-joined}}
  table:
    from: unique
    steps:
      - filter: v % 3 = 0
      - map: {k: k, b: t}
      - partition_persist: {state: table, key: [k], delete_when: b % 5 = 0, history: 1h, ttl: 20s}
  looked_up:
    from: unique
    steps:
      - state_query: {state: table, key: [k], as_of: ts}
      - map: {k: k, a: t, b: b}
    to: {kafka: {topic: ${JOB}-looked_up}}

# The balances once more, as views, and the richest accounts of the stream `balances`.
views:
  paid:
    sql: SELECT payer AS account, count(*) AS legs, sum(amount) AS amount FROM unique GROUP BY payer
  received:
    sql: SELECT payee AS account, count(*) AS legs, sum(amount) AS amount FROM unique GROUP BY payee
  netted:
    sql: |
      SELECT account, sum(coalesce(paid.legs, 0) + coalesce(received.legs, 0))::int AS legs,
             sum(coalesce(received.amount, 0) - coalesce(paid.amount, 0)) AS balance
      FROM paid FULL JOIN received USING (account) GROUP BY account
    to: {kafka: {topic: ${JOB}-netted, decimals: string}}
  richest:
    sql: SELECT account, legs, balance FROM balances ORDER BY balance DESC, account LIMIT 10
    to: {kafka: {topic: ${JOB}-richest, decimals: string}}

queries:
  total:
    steps:
      - flat_map:
          account: unnest(split(args, ','))
      - state_query: {state: balances, key: [account]}
      - aggregate: {legs: sum(legs), balance: sum(balance)}
