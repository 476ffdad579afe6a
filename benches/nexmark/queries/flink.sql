-- The queries that Flink can't take from their topologies.

-- q5
WITH counts AS (
  SELECT auction, window_start, window_end, count(*) AS bids
  FROM TABLE(HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY auction, window_start, window_end
)
SELECT c.auction, c.window_start, c.bids
FROM counts c JOIN (SELECT window_start, window_end, max(bids) AS bids FROM counts GROUP BY window_start, window_end) AS most
  ON most.window_start = c.window_start AND most.window_end = c.window_end AND c.bids >= most.bids

-- q7
-- Flink's top-N of a window has no ties. These events have none for a window's highest price.
SELECT auction, price, bidder, date_time, extra
FROM (
  SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
  FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(date_time), INTERVAL '10' SECOND))
) AS ranked
WHERE place = 1

-- q8
SELECT p.id, p.name, p.window_start
FROM (
  SELECT id, name, window_start, window_end FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(date_time), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end
) AS p
JOIN (
  SELECT seller, window_start, window_end FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(date_time), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end
) AS a ON a.seller = p.id AND a.window_start = p.window_start AND a.window_end = p.window_end

-- q10
SELECT auction, bidder, price, date_time, extra, DATE_FORMAT(date_time, 'yyyy-MM-dd') AS bid_day, DATE_FORMAT(date_time, 'HH:mm') AS bid_minute
FROM bid

-- q11
-- In Flink, a row at the very end of a session still joins it. So its gap is a millisecond shorter.
SELECT bidder, count(*) AS bids, window_start, window_end + INTERVAL '0.001' SECOND AS window_end
FROM TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(date_time), INTERVAL '9.999' SECOND))
GROUP BY bidder, window_start, window_end

-- q12
WITH arrivals AS (SELECT bidder, PROCTIME() AS arrival FROM bid)
SELECT bidder, window_start, window_end, count(*) AS bids
FROM TABLE(TUMBLE(TABLE arrivals, DESCRIPTOR(arrival), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end

-- q13
SELECT auction, bidder, price, date_time, side_value(auction % 10000) AS side_value FROM bid

-- q16
SELECT channel, CAST(date_time AS date) AS bid_day, max(DATE_FORMAT(date_time, 'HH:mm')) AS last_minute,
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

-- q21
SELECT *
FROM (
  SELECT auction, bidder, price, channel,
    CASE lower(channel)
      WHEN 'apple' THEN '0'
      WHEN 'google' THEN '1'
      WHEN 'facebook' THEN '2'
      WHEN 'baidu' THEN '3'
      ELSE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2)
    END AS channel_id
  FROM bid
) AS bids
WHERE channel_id IS NOT NULL

-- q22
SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3) AS first_folder, SPLIT_INDEX(url, '/', 4) AS second_folder,
  SPLIT_INDEX(url, '/', 5) AS third_folder
FROM bid
