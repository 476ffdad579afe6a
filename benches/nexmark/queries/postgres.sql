-- The tables over the events as they were sent, and the queries that Postgres can't take from their topologies.
-- The last events are an hour later than the rest. They close all windows but their own.

CREATE FUNCTION instant(millis bigint) RETURNS timestamp RETURN to_timestamp(millis / 1000.0);

CREATE TABLE person AS
SELECT id, name, city, state, instant(date_time) AS date_time
FROM person_json, json_to_record(event) AS (id bigint, name text, city text, state text, date_time bigint);

CREATE TABLE auction AS
SELECT id, item_name, description, initial_bid, reserve, instant(date_time) AS date_time, instant(expires) AS expires, seller, category, extra
FROM auction_json, json_to_record(event) AS (
  id bigint, item_name text, description text, initial_bid bigint, reserve bigint, date_time bigint, expires bigint, seller bigint,
  category bigint, extra text
);

CREATE TABLE bid AS
SELECT auction, bidder, price, channel, url, instant(date_time) AS date_time, extra
FROM bid_json, json_to_record(event) AS (
  auction bigint, bidder bigint, price bigint, channel text, url text, date_time bigint, extra text
);

CREATE TABLE closed AS SELECT max(date_time) - INTERVAL '30 minutes' AS until FROM bid;
CREATE VIEW closed_bid AS SELECT bid.* FROM bid, closed WHERE date_time < until;
ANALYZE;

-- q5
WITH counts AS (
  SELECT auction, date_bin('2 seconds', date_time, 'epoch') - step * INTERVAL '2 seconds' AS window_start, count(*) AS bids
  FROM closed_bid, generate_series(0, 4) AS step
  GROUP BY 1, 2
)
SELECT auction, window_start, bids
FROM counts JOIN (SELECT window_start, max(bids) AS bids FROM counts GROUP BY 1) AS most USING (window_start, bids)

-- q7
WITH bids AS (SELECT *, date_bin('10 seconds', date_time, 'epoch') AS window_start FROM closed_bid)
SELECT auction, price, bidder, date_time, extra
FROM bids JOIN (SELECT window_start, max(price) AS price FROM bids GROUP BY 1) AS highest USING (window_start, price)

-- q8
SELECT DISTINCT p.id, p.name, date_bin('10 seconds', p.date_time, 'epoch') AS window_start
FROM person p, auction a, closed
WHERE a.seller = p.id AND date_bin('10 seconds', a.date_time, 'epoch') = date_bin('10 seconds', p.date_time, 'epoch') AND p.date_time < until

-- q11
WITH gaps AS (
  SELECT bidder, date_time, date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) AS gap FROM closed_bid
), numbered AS (
  SELECT *, count(*) FILTER (WHERE gap >= INTERVAL '10 seconds') OVER (PARTITION BY bidder ORDER BY date_time) AS session FROM gaps
)
SELECT bidder, count(*) AS bids, min(date_time) AS window_start, max(date_time) + INTERVAL '10 seconds' AS window_end
FROM numbered
GROUP BY bidder, session

-- q12
SELECT bidder, count(*) AS bids FROM bid GROUP BY bidder

-- q13
SELECT auction, bidder, price, date_time, side_value FROM bid JOIN side ON side_key = auction % 10000
