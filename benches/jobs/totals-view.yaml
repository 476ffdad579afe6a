name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
views:
  totals:
    sql: SELECT merchant, count(*) AS count, sum(amount) AS total FROM input WHERE amount > 0 GROUP BY merchant
    to: {kafka: {topic: ${JOB}-out}}
