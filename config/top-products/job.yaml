# The three products of each department that have sold the most.
name: top-products

spouts:
  sales:
    file: {path: sales.jsonl}
    fields: {department: string, product: string, amount: "decimal(18,2)"}

views:
  totals:
    sql: SELECT department, product, sum(amount) AS total FROM sales GROUP BY department, product
  top:
    sql: |
      SELECT * FROM (
        SELECT department, row_number() OVER (PARTITION BY department ORDER BY total DESC) AS place, product, total
        FROM totals
      ) AS ranked
      WHERE place <= 3
    to: stdout
