# The moving mean of each seller's winning bids.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  auction:
    kafka: {topics: [${INPUT}-auction]}
    fields: {id: int, date_time: timestamp, expires: timestamp, seller: int}
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, price: int, date_time: timestamp}
views:
  q6:
    sql: |
      SELECT id, seller, floor(avg(price) OVER (PARTITION BY seller ORDER BY date_time ROWS BETWEEN 10 PRECEDING AND CURRENT ROW)) AS mean
      FROM (
        SELECT a.id, a.seller, b.price, b.date_time, row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
        FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
      ) AS bids
      WHERE place = 1
    key: [id]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
