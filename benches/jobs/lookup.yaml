name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      id: string
      merchant: string
      amount: decimal(18,2)
  merchants:
    kafka: {topics: [${INPUT}-table]}
    fields: {merchant: string, city: string}
    load_first: true
streams:
  table:
    from: merchants
    steps:
      - partition_persist: {state: merchants, key: [merchant]}
  placed:
    from: input
    steps:
      - state_query: {state: merchants, key: [merchant]}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
