# Each auction with its winning bid.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  auction:
    kafka: {topics: [${INPUT}-auction]}
    fields:
      id: int
      item_name: string
      description: string
      initial_bid: int
      reserve: int
      date_time: timestamp
      expires: timestamp
      seller: int
      category: int
      extra: string
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp, extra: string}
views:
  q9:
    sql: |
      SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra, bidder, price, bid_time, bid_extra
      FROM (
        SELECT a.*, b.bidder, b.price, b.date_time AS bid_time, b.extra AS bid_extra,
          row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
        FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
      ) AS bids
      WHERE place = 1
    key: [id]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
