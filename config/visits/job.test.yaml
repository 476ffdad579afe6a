topology: job.yaml
cases:
  - name: a click that comes out of order joins two visits
    steps:
      - send:
          clicks:
            - {user: u1, page: /, ts: 2025-03-01T10:00:00Z}
            - {user: u1, page: /checkout, ts: 2025-03-01T10:45:00Z}
      - send: {clicks: [{user: u1, page: /cart, ts: 2025-03-01T10:20:00Z}]}
      - crash
      - advance: 2h
      - expect_rows: {visits: [{user: u1, clicks: 3, entry: /, exit: /checkout}]}
