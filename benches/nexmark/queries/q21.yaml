# Each bid with its channel's id, which may be in its URL.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, channel: string, url: string}
views:
  q21:
    sql: |
      SELECT *
      FROM (
        SELECT auction, bidder, price, channel,
          CASE lower(channel)
            WHEN 'apple' THEN '0'
            WHEN 'google' THEN '1'
            WHEN 'facebook' THEN '2'
            WHEN 'baidu' THEN '3'
            ELSE (regexp_match(url, '(&|^)channel_id=([^&]*)'))[2]
          END AS channel_id
        FROM bid
      ) AS bids
      WHERE channel_id IS NOT NULL
    to: {kafka: {topic: ${JOB}-out}}
