# Revenue by department and day, where a product table gives the department.
name: daily-revenue

spouts:
  products:
    file: {path: products.csv}
    format: csv
    fields:
      product_id: int
      department: string
    load_first: true
  sales:
    file: {path: sales.jsonl}
    fields:
      product_id: int
      amount: decimal(18,2)
      ts: timestamp
    event_time: {field: ts, delay: 10m}

streams:
  catalogue:
    from: products
    steps:
      - partition_persist: {state: products, key: [product_id]}
  revenue:
    from: sales
    steps:
      - state_query: {state: products, key: [product_id]}
      - group_by: [department]
      - window:
          state: days
          tumbling: 1d
          timezone: Europe/Berlin
          fields:
            sales: count(*)
            revenue: sum(amount)
    to: stdout
