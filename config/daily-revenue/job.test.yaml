topology: job.yaml
cases:
  - name: a day ends at midnight in Berlin
    steps:
      - send: {products: [{product_id: 1, department: Bakery}]}
      - send:
          sales:
            - {product_id: 1, amount: 3.20, ts: 2025-03-01T22:59:59Z}
            - {product_id: 1, amount: 1.00, ts: 2025-03-01T23:00:00Z}
      - expect_rows: {revenue: []}
      - advance: 10m
      - expect_rows: {revenue: [{department: Bakery, window_end: 2025-03-01T23:00:00Z, sales: 1, revenue: 3.20}]}

  - name: a product that is not in the table has no department
    steps:
      - send: {sales: [{product_id: 9, amount: 1.00, ts: 2025-03-01T10:00:00Z}]}
      - end
      - expect_rows: {revenue: [{department: null, revenue: 1.00}]}
