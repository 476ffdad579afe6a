# The ten highest bids of each auction.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, channel: string, url: string, date_time: timestamp, extra: string}
views:
  q19:
    sql: |
      SELECT *
      FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS place FROM bid) AS bids
      WHERE place <= 10
    key: [auction, place]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
