topology: job.yaml
cases:
  - name: only a spout's whole letter is sent again
    steps:
      - send:
          letters:
            - {source: shop.payments, key: m1, payload: mended, headers: []}
            - {source: shop.payments, payload: of a step}
            - {source: shop.payments, payload: cut short, headers: [], truncated_from: 2000000}
      - expect_rows: {whole: [{key_bytes: bTE=, value_bytes: bWVuZGVk}]}
