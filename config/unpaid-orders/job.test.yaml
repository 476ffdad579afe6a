topology: job.yaml
cases:
  - name: only an order with no payment in 30 minutes comes out
    steps:
      - send:
          orders:
            - {order_id: o1, amount: 25.00, ordered_at: 2025-03-01T10:00:00Z}
            - {order_id: o2, amount: 80.00, ordered_at: 2025-03-01T10:00:00Z}
      - send: {payments: [{order_id: o1, paid_at: 2025-03-01T10:20:00Z}]}
      - advance: 5m
      - expect_rows: {unpaid: []}
      - advance: 10m
      - crash
      - expect_rows: {unpaid: [{order_id: o2, amount: 80.00}]}
