topology: job.yaml
variables: {FACTOR: 12}
cases:
  - name: steps within a batch
    steps:
      - send: {numbers: [{k: a, n: 3}, {k: b, n: 1}, {k: b, n: 2}, {k: a, n: 4}]}
      - crash
      - expect_rows:
          least: [{k: b, n: 1}]
          greatest: [[a, 4]]
          first: [[b, 1]]
          last: [[a, 4]]
          top: [{n: 3}, {n: 4}]
          copies: [{rows: 4}, {rows: 4}]
          by_key: [{k: b, sum: 3}, {k: a, sum: 7}]
          scaled: [[3], [4], [6], [12]]
      - expect_rows: {least: []}

  - name: a row that leaves fields out does not take another's match
    steps:
      - send: {numbers: [{k: a, n: 1}, {k: a, n: 2}]}
      - expect_rows: {numbers: [{k: a}, {n: 1}]}

  - name: bad records and rows are counted once
    steps:
      - send: {numbers: [not json, {n: x}, {n: 0}, null]}
      - crash
      - expect_bad: 3

  - name: all parts of a record
    now: 2025-03-01T10:00:00Z
    steps:
      - send:
          events:
            - {$key: e1, $topic: other, $partition: 3, $headers: {trace: t}, card: {country: "007"}, extra: {a: [1, "2"]}, tags: [x], ratio: 0.1}
            - {$key: e2, $value: null, $timestamp: 2025-01-01T00:00:00Z}
      - expect_rows:
          events:
            - [e1, t, 3, 2025-03-01T10:00:00Z, "007", {a: [1, "2"]}, [x], 0.1, other]
            - {key: e2, sent: 2025-01-01T00:00:00Z, country: null}

  - name: processing time moves only when it is told to
    now: 2025-03-01T10:00:30Z
    steps:
      - send: {numbers: [{n: 1}]}
      - advance: 20s
      - send: {numbers: [{n: 1}]}
      - expect_rows: {minutes: []}
      - advance: 11s
      - expect_rows: {minutes: [{window_start: 2025-03-01T10:00:00Z, n: 2}]}

  - name: advancing event time closes a window, and makes its rows late
    steps:
      - send: {clicks: [{ts: 2025-03-01T10:00:30Z}]}
      - advance: 1m
      - expect_rows: {click_minutes: []}
      - advance: 30s
      - send: {clicks: [{ts: 2025-03-01T10:00:40Z}]}
      - expect_rows: {click_minutes: [{n: 1}]}
      - expect_late: 1
      - advance: 1h
      - expect_rows: {arrivals: [{n: 2}]}

  - name: the end of a file emits final rows
    steps:
      - send: {lines: [to be or, {line: not to be}]}
      - expect_query: {name: count, args: be, rows: [[be, 2]]}
      - expect_query: {name: count, args: question, rows: [[question, null]]}
      - expect_query: {name: all, rows: [[to], [be], [or], [not]]}
      - expect_rows: {words: []}
      - end
      - crash
      - expect_rows: {words: [[to, 2], [be, 2], [or, 1], [not, 1]]}
