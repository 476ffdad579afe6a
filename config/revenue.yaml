# Revenue by city. When a merchant moves, its payments move with it.
name: revenue

spouts:
  payments:
    kafka: {topics: [payments]}
    fields: {merchant: string, amount: "decimal(18,2)"}
  merchants:
    kafka: {topics: [merchants]}
    primary_key: [name]          # a table: each record replaces its key's row
    fields: {name: string, city: string}

views:
  revenue:
    sql: |
      SELECT m.city, count(*) AS payments, sum(p.amount) AS total
      FROM payments p JOIN merchants m ON m.name = p.merchant
      GROUP BY m.city
    to: {kafka: {topic: revenue}}
