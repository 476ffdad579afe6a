# Each bidder's last bid for each auction.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, channel: string, url: string, date_time: timestamp, extra: string}
views:
  q18:
    sql: |
      SELECT auction, bidder, price, channel, url, date_time, extra
      FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) AS place FROM bid) AS bids
      WHERE place = 1
    key: [bidder, auction]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
