name: running-balance

spouts:
  transactions:
    file: {path: transactions.jsonl}
    event_time: ts
    fields: {id: int, account: string, amount: "decimal(18,2)", ts: timestamp}

views:
  balances:
    sql: |
      SELECT account, id, amount, sum(amount) OVER (PARTITION BY account ORDER BY ts, id) AS balance
      FROM transactions
    close_after: 1m
    emit: closed
  overdrafts:
    sql: SELECT account, id, balance FROM balances WHERE balance < 0 AND balance - amount >= 0
    to: stdout
