# The figures of each auction's bids, by day.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, price: int, date_time: timestamp}
views:
  q17:
    sql: |
      SELECT auction, CAST(date_time AS date) AS bid_day,
        count(*) AS bids,
        count(*) FILTER (WHERE price < 10000) AS low_bids,
        count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
        count(*) FILTER (WHERE price >= 1000000) AS high_bids,
        min(price) AS lowest, max(price) AS highest, floor(avg(price)) AS mean, sum(price) AS total
      FROM bid
      GROUP BY auction, CAST(date_time AS date)
    key: [auction, bid_day]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
