# Revenue by the country that each customer lives in now.
name: moving-customers

spouts:
  orders:
    file: {path: orders.jsonl}
    fields: {customer: int, amount: "decimal(18,2)"}
  customers:
    file: {path: customers.jsonl}
    primary_key: [id]
    version: updated_at
    fields: {id: int, country: string, updated_at: timestamp}

views:
  revenue:
    sql: |
      SELECT c.country, sum(o.amount) AS total
      FROM orders o LEFT JOIN customers c ON c.id = o.customer
      GROUP BY c.country
    to: stdout
