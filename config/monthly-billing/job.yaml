name: monthly-billing

spouts:
  customers:
    file: {path: customers.jsonl}
    primary_key: [id]
    fields: {id: string, zone: string, price: "decimal(9,4)"}
  usage:
    file: {path: usage.jsonl}
    fields: {customer: string, units: int, ts: timestamp}

views:
  bills:
    sql: |
      SELECT u.customer, CAST(date_trunc('month', u.ts AT TIME ZONE c.zone) AS date) AS month,
        round(sum(u.units * c.price), 2) AS amount
      FROM usage u JOIN customers c ON c.id = u.customer
      GROUP BY 1, 2
    to: stdout
