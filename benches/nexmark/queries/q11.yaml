# The number of bids in each of a bidder's sessions.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {bidder: int, date_time: timestamp}
    event_time: {field: date_time, delay: 4s}
views:
  q11:
    sql: |
      SELECT bidder, count(*) AS bids, window_start, window_end
      FROM SESSION(bid, date_time, INTERVAL '10 seconds', bidder)
      GROUP BY bidder, window_start, window_end
    close_after: 0s
    late: stop
    emit: closed
    to: {kafka: {topic: ${JOB}-out}}
