name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      id: string
      merchant: string
      amount: decimal(18,2)
streams:
  unique:
    from: input
    steps:
      - dedup: {state: seen, key: [id], ttl: 1d}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
