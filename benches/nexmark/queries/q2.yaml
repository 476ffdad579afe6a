# The bids for a few auctions.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, price: int}
views:
  q2:
    sql: |
      SELECT auction, price FROM bid WHERE auction % 123 = 0
    to: {kafka: {topic: ${JOB}-out}}
