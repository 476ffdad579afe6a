# Several expressions, on the bids in a range of prices.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp, extra: string}
views:
  q14:
    sql: |
      SELECT auction, bidder, 0.908 * price AS price, date_time, extra,
        CASE
          WHEN extract(HOUR FROM date_time) BETWEEN 8 AND 18 THEN 'day'
          WHEN extract(HOUR FROM date_time) <= 6 OR extract(HOUR FROM date_time) >= 20 THEN 'night'
          ELSE 'other'
        END AS time_of_day,
        char_length(extra) - char_length(replace(extra, 'c', '')) AS letters
      FROM bid
      WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000
    to: {kafka: {topic: ${JOB}-out}}
