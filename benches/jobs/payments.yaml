name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      id: string
      merchant: {type: string, from: merchant.id}
      amount: {type: "decimal(18,2)", from: amount.value}
      ts: timestamp
streams:
  totals:
    from: input
    steps:
      - dedup: {state: seen, key: [id], ttl: 7d}
      - group_by: [merchant]
      - persistent_aggregate:
          state: totals
          fields: {count: count(*), total: sum(amount)}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
