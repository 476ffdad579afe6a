topology: job.yaml
cases:
  - name: a late sale corrects its day until that has closed
    steps:
      - send: {sales: [{shop: a, amount: 10, ts: 2025-03-01T09:00:00Z}, {shop: a, amount: 1, ts: 2025-03-03T22:00:00Z}]}
      - send: {sales: [{shop: a, amount: 5, ts: 2025-03-01T10:00:00Z}]}
      - expect_state: {days: [{revenue: 15}, {revenue: 1}]}
      - send: {sales: [{shop: a, amount: 1, ts: 2025-03-03T23:00:00Z}, {shop: a, amount: 5, ts: 2025-03-01T10:00:00Z}]}
      - expect_state: {days: [{revenue: 15}, {revenue: 1}, {revenue: 1}]}
      - advance: 100d
      - expect_state: {days: []}
