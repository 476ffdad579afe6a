topology: job.yaml
cases:
  - name: a repeated payment counts once, across a crash
    steps:
      - send: {payments: [{id: p1, merchant: m1, amount: 19.99, ts: 2025-03-01T10:00:05Z}]}
      - crash
      - send: {payments: [{id: p1, merchant: m1, amount: 19.99, ts: 2025-03-01T10:00:05Z}]}
      - expect_state: {totals: [{merchant: m1, count: 1, total: 19.99}]}

  - name: an id is forgotten after a week
    steps:
      - send: {payments: [{id: p1, merchant: m1, amount: 5, ts: 2025-03-01T10:00:00Z}]}
      - advance: 6d
      - expect_state: {seen: [{id: p1}]}
      - advance: 2d
      - expect_state: {seen: []}
