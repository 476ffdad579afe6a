name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
streams:
  totals:
    from: input
    steps:
      - filter: amount > 0
      - group_by: [merchant]
      - persistent_aggregate:
          state: totals
          fields: {count: count(*), total: sum(amount)}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
