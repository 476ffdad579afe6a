topology: job.yaml
cases:
  - name: a refund lets the fourth product back in
    steps:
      - send:
          sales:
            - {department: d, product: a, amount: 4}
            - {department: d, product: b, amount: 3}
            - {department: d, product: c, amount: 2}
            - {department: d, product: e, amount: 1}
      - send: {sales: [{department: d, product: a, amount: -4}]}
      - expect_state: {top: [{place: 1, product: b}, {place: 2, product: c}, {place: 3, product: e}]}
