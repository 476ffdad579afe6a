# The mean winning bid of each category.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  auction:
    kafka: {topics: [${INPUT}-auction]}
    fields: {id: int, date_time: timestamp, expires: timestamp, category: int}
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, price: int, date_time: timestamp}
views:
  q4:
    sql: |
      SELECT category, floor(avg(winning)) AS mean
      FROM (
        SELECT a.category, max(b.price) AS winning
        FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
        GROUP BY a.id, a.category
      ) AS auctions
      GROUP BY category
    key: [category]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
