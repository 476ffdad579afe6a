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
  large:
    from: input
    steps:
      - filter: amount >= 250
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
