topology: job.yaml
cases:
  - name: a difference goes once the bank has the payment
    steps:
      - send: {shop: [{id: p1, amount: 5}]}
      - expect_rows: {differences: [{id: p1, in_shop: 5, in_bank: null, diff: 1}]}
      - send: {bank: [{id: p1, amount: 5}]}
      - expect_rows: {differences: [{id: p1, in_shop: 5, in_bank: null, diff: -1}]}
      - expect_state: {differences: []}
