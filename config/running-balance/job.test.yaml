topology: job.yaml
cases:
  - name: a deposit that is overtaken by a withdrawal raises no alert
    steps:
      - send: {transactions: [{id: 2, account: a, amount: -5, ts: 2025-03-01T10:00:30Z}]}
      - send: {transactions: [{id: 1, account: a, amount: 5, ts: 2025-03-01T10:00:00Z}]}
      - advance: 2m
      - expect_rows: {balances: [{id: 1, balance: 5}, {id: 2, balance: 0}], overdrafts: []}
