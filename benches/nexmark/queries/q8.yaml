# Who opened an auction in the window in which they signed up?
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  person:
    kafka: {topics: [${INPUT}-person]}
    fields: {id: int, name: string, date_time: timestamp}
    event_time: {field: date_time, delay: 4s}
  auction:
    kafka: {topics: [${INPUT}-auction]}
    fields: {seller: int, date_time: timestamp}
    event_time: {field: date_time, delay: 4s}
views:
  q8:
    sql: |
      SELECT p.id, p.name, p.window_start
      FROM (SELECT DISTINCT id, name, window_start FROM TUMBLE(person, date_time, INTERVAL '10 seconds')) AS p
      JOIN (SELECT DISTINCT seller, window_start FROM TUMBLE(auction, date_time, INTERVAL '10 seconds')) AS a
        ON a.seller = p.id AND a.window_start = p.window_start
    close_after: 0s
    late: stop
    emit: closed
    to: {kafka: {topic: ${JOB}-out}}
