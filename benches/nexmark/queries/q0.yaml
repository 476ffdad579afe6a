# Every bid passes through.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp, extra: string}
views:
  q0:
    sql: |
      SELECT auction, bidder, price, date_time, extra FROM bid
    to: {kafka: {topic: ${JOB}-out}}
