# Each bid looks up a value in a file.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, date_time: timestamp}
  side:
    file: {path: side.csv}
    format: csv
    fields: {side_key: int, side_value: string}
    load_first: true
streams:
  table:
    from: side
    steps:
      - partition_persist: {state: side_values, key: [side_key]}
  q13:
    from: bid
    steps:
      - each: {side_key: auction % 10000}
      - state_query: {state: side_values, key: [side_key]}
      - project: [auction, bidder, price, date_time, side_value]
    to: {kafka: {topic: ${JOB}-out}}
