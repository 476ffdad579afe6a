name: failed-logins

spouts:
  logins:
    file: {path: logins.jsonl}
    event_time: {field: ts, delay: 30s}
    fields: {login: string, ok: bool, ts: timestamp}

views:
  suspects:
    sql: |
      SELECT login, ts FROM (
        SELECT login, ok, ts,
          count(*) FILTER (WHERE NOT ok) OVER (attempts ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING) AS failures,
          lag(ts, 3) OVER attempts AS first_try
        FROM logins
        WINDOW attempts AS (PARTITION BY login ORDER BY ts)
      ) AS looked_back
      WHERE ok AND failures = 3 AND ts - first_try <= INTERVAL '10 minutes'
    close_after: 0s
    emit: closed
    to: stdout
