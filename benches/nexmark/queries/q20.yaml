# Each bid of one category, with its auction.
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
    fields: {auction: int, bidder: int, price: int, channel: string, url: string, date_time: timestamp, extra: string}
views:
  q20:
    sql: |
      SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve, a.date_time AS auction_time, a.expires, a.seller, a.category,
        a.extra AS auction_extra
      FROM bid b JOIN auction a ON a.id = b.auction
      WHERE a.category = 10
    to: {kafka: {topic: ${JOB}-out}}
