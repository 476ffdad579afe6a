topology: payments.yaml
cases:
  - name: totals are right to the cent, across a crash
    steps:
      - send: {payments: [{merchant: bakery, amount: 0.10}, {merchant: florist, amount: 19.99}]}
      - crash
      - send: {payments: [{merchant: bakery, amount: 0.20}]}
      - expect_state:
          totals:
            - {merchant: bakery, count: 2, total: 0.30}
            - {merchant: florist, count: 1, total: 19.99}

  - name: a refund is left out
    steps:
      - send: {payments: [{merchant: bakery, amount: -5}]}
      - expect_rows: {totals: []}

  - name: a payment with no merchant stops the job
    steps:
      - send: {payments: [{amount: 1}]}
      - expect_failure: "field `merchant`: it is required"
