# Every bid is logged, with its day and its minute as text.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp, extra: string}
views:
  q10:
    sql: |
      SELECT auction, bidder, price, date_time, extra, to_char(date_time, 'YYYY-MM-DD') AS bid_day, to_char(date_time, 'HH24:MI') AS bid_minute
      FROM bid
    to: {kafka: {topic: ${JOB}-out}}
