name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      merchant: string
      kind: string
      amount: decimal(18,2)
      ts: timestamp
    event_time: {field: ts}
streams:
  payments:
    from: input
    steps:
      - filter: kind = 'payment'
      - map: {merchant: merchant, paid: amount}
  paid_orders:
    from: input
    steps:
      - filter: kind = 'order'
      - map: {merchant: merchant, amount: amount}
      - join: {with: payments, key: [merchant], within: 1m, state: waiting}
    to: {kafka: {topic: ${JOB}-out, key: [merchant]}}
