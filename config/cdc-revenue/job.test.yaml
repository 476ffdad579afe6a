topology: job.yaml
cases:
  - name: an order that is refunded leaves the revenue
    steps:
      - send: {orders: [{op: c, after: {id: 1, merchant: bakery, amount: 5, status: paid}}]}
      - expect_state: {revenue: [{merchant: bakery, orders: 1, total: 5}]}
      - send: {orders: [{op: u, after: {id: 1, merchant: bakery, amount: 5, status: refunded}}]}
      - crash
      - expect_state: {revenue: []}
