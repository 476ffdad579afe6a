# Orders that have no payment within 30 minutes.
name: unpaid-orders

spouts:
  orders:
    file: {path: orders.jsonl}
    fields:
      order_id: string
      amount: decimal(18,2)
      ordered_at: timestamp
    event_time: {field: ordered_at, delay: 1m}
  payments:
    file: {path: payments.jsonl}
    fields:
      order_id: string
      paid_at: timestamp
    event_time: {field: paid_at, delay: 1m}

streams:
  unpaid:
    from: orders
    steps:
      - join: {with: payments, key: [order_id], type: left, within: 30m, state: open_orders}
      - filter: paid_at IS NULL
      - project: [order_id, amount, ordered_at]
    to: stdout
