topology: job.yaml
cases:
  - name: a corrected zone moves usage to its month
    steps:
      - send: {customers: [{id: a, zone: UTC, price: 1}], usage: [{customer: a, units: 2, ts: 2025-03-31T16:00:00Z}]}
      - expect_state: {bills: [{month: 2025-03-01, amount: 2}]}
      - send: {customers: [{id: a, zone: Asia/Tokyo, price: 1}]}
      - expect_state: {bills: [{month: 2025-04-01, amount: 2}]}
