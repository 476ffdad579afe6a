# Each merchant's paid orders, from the change events of a database.
name: cdc-revenue

spouts:
  orders:
    file: {path: orders.jsonl}
    envelope: debezium
    primary_key: [id]
    fields: {id: int, merchant: string, amount: "decimal(18,2)", status: string}

views:
  revenue:
    sql: |
      SELECT merchant, count(*) AS orders, sum(amount) AS total
      FROM orders WHERE status = 'paid' GROUP BY merchant
    to: stdout
