# The highest bids of each tumbling window.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp, extra: string}
    event_time: {field: date_time, delay: 4s}
views:
  q7:
    sql: |
      SELECT auction, price, bidder, date_time, extra
      FROM (
        SELECT *, rank() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
        FROM TUMBLE(bid, date_time, INTERVAL '10 seconds')
      ) AS ranked
      WHERE place = 1
    close_after: 0s
    late: stop
    emit: closed
    to: {kafka: {topic: ${JOB}-out}}
