# Views over time. The backup is of a job that had read all but the last 3 rows, up to 10:59. By then some rows had closed, others
# were waiting, and the running totals of the key `big` were a paged map.
name: fixture

spouts:
  rows:
    file: {path: rows.csv}
    format: csv
    event_time: ts
    fields: {k: string, ts: timestamp, v: int}

views:
  running:
    sql: SELECT k, ts, sum(v) OVER (PARTITION BY k ORDER BY ts) AS total FROM rows
  halves:
    sql: SELECT window_start, count(DISTINCT k) AS keys, sum(v) AS total FROM TUMBLE(rows, ts, INTERVAL '30 minutes') GROUP BY window_start
    close_after: 5m
    retain: 20m
  sessions:
    sql: SELECT k, window_end, sum(v) AS total FROM SESSION(rows, ts, INTERVAL '10 minutes', k) GROUP BY k, window_start, window_end
    <<: &closed {close_after: 5m, emit: closed, store: true}
  steps:
    sql: SELECT ts, lead(v) OVER (PARTITION BY k ORDER BY ts) - v AS step FROM rows WHERE k = 'small'
    <<: *closed
  lone:
    sql: |
      SELECT a.ts FROM rows a
      WHERE a.k = 'small' AND NOT EXISTS (SELECT 1 FROM rows b WHERE b.k = a.k AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '10 minutes')
    <<: *closed
