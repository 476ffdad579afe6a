# Each merchant's totals, where a payment that is sent again counts once.
name: merchant-totals

spouts:
  payments:
    file: {path: payments.jsonl}
    fields:
      id: {type: string, required: true}
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
    event_time: {field: ts, delay: 1m}

streams:
  totals:
    from: payments
    steps:
      - dedup: {state: seen, key: [id], ttl: 7d}
      - group_by: [merchant]
      - persistent_aggregate:
          state: totals
          fields:
            count: count(*)
            total: sum(amount)
    to: stdout
