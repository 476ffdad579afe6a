# Each channel's bids, bidders and auctions, by day and price.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, channel: string, date_time: timestamp}
views:
  q16:
    sql: |
      SELECT channel, CAST(date_time AS date) AS bid_day, max(to_char(date_time, 'HH24:MI')) AS last_minute,
        count(*) AS bids,
        count(*) FILTER (WHERE price < 10000) AS low_bids,
        count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
        count(*) FILTER (WHERE price >= 1000000) AS high_bids,
        count(DISTINCT bidder) AS bidders,
        count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
        count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
        count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
        count(DISTINCT auction) AS auctions,
        count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
        count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
        count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
      FROM bid
      GROUP BY channel, CAST(date_time AS date)
    key: [channel, bid_day]
    store: false
    to: {kafka: {topic: ${JOB}-out}}
