name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
    event_time: {field: ts}
streams:
  totals:
    from: input
    steps:
      - group_by: [merchant]
      - window:
          state: totals
          sliding: {length: 1m, slide: 10s}
          late: stop
          fields: {count: count(*), total: sum(amount)}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
