topology: job.yaml
cases:
  - name: a customer's orders move with the customer
    steps:
      - send: {orders: [{customer: 1, amount: 5}]}
      - expect_state: {revenue: [{country: null, total: 5}]}
      - send: {customers: [{id: 1, country: DE, updated_at: 2025-01-01T00:00:00Z}]}
      - expect_state: {revenue: [{country: DE, total: 5}]}
      - send: {customers: [{id: 1, country: FR, updated_at: 2025-02-01T00:00:00Z}]}
      - expect_state: {revenue: [{country: FR, total: 5}]}
