# The auctions with the most bids in each hopping window.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, date_time: timestamp}
    event_time: {field: date_time, delay: 4s}
views:
  q5:
    sql: |
      WITH counts AS (
        SELECT auction, window_start, window_end, count(*) AS bids
        FROM HOP(bid, date_time, INTERVAL '2 seconds', INTERVAL '10 seconds')
        GROUP BY auction, window_start, window_end
      )
      SELECT auction, window_start, bids
      FROM (SELECT *, rank() OVER (PARTITION BY window_start, window_end ORDER BY bids DESC) AS place FROM counts) AS ranked
      WHERE place = 1
    close_after: 0s
    late: stop
    emit: closed
    to: {kafka: {topic: ${JOB}-out}}
