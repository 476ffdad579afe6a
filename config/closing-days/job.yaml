name: closing-days

spouts:
  sales:
    file: {path: sales.jsonl}
    event_time: ts
    fields: {shop: string, amount: "decimal(18,2)", ts: timestamp}

views:
  days:
    sql: |
      SELECT shop, window_start AS day, sum(amount) AS revenue
      FROM TUMBLE(sales, ts, INTERVAL '1 day', 'Europe/Berlin')
      GROUP BY shop, window_start
    close_after: 2d
    late: stdout
    retain: 90d
    to: stdout
