topology: job.yaml
cases:
  - name: a large payment passes with its key and headers, and a small one does not
    steps:
      - send:
          payments:
            - {amount: 5, $key: m1}
            - {amount: 1000, $key: m2, $headers: {trace: a1}}
      - expect_rows: {large: [{amount: 1000, key: bTI=, headers: [{key: trace, value: a1}]}]}
