topology: job.yaml
cases:
  - name: failures of long ago raise no alert
    steps:
      - send:
          logins:
            - {login: a, ok: false, ts: 2025-03-01T09:00:00Z}
            - {login: a, ok: false, ts: 2025-03-01T10:00:00Z}
            - {login: a, ok: false, ts: 2025-03-01T10:00:01Z}
            - {login: a, ok: true, ts: 2025-03-01T10:00:02Z}
      - advance: 1m
      - expect_rows: {suspects: []}
