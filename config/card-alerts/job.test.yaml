topology: job.yaml
cases:
  - name: three uses in five minutes make one alert, and two make none
    steps:
      - send:
          uses:
            - {card: c1, amount: 1.00, ts: 2025-03-01T10:00:10Z}
            - {card: c2, amount: 9.00, ts: 2025-03-01T10:00:20Z}
            - {card: c2, amount: 9.00, ts: 2025-03-01T10:00:30Z}
            - {card: c1, amount: 1.00, ts: 2025-03-01T10:01:15Z}
            - {card: c1, amount: 499.00, ts: 2025-03-01T10:02:40Z}
      - advance: 10m
      - expect_rows: {alerts: [{card: c1, uses: 3, total: 501.00}]}
