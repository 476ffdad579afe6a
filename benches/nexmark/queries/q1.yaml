# Each price is converted from dollars to euros.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp, extra: string}
views:
  q1:
    sql: |
      SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid
    to: {kafka: {topic: ${JOB}-out}}
