# Each merchant's payments, counted and added up exactly once.
name: payments

spouts:
  payments:
    kafka:
      topics: [payments]
    format: json
    fields:
      merchant: {type: string, required: true}
      amount: decimal(18,2)

streams:
  totals:
    from: payments
    steps:
      - filter: amount > 0
      - group_by: [merchant]
      - persistent_aggregate:
          state: totals
          fields:
            count: count(*)
            total: sum(amount)
    to:
      kafka: {topic: merchant-totals, key: [merchant]}
