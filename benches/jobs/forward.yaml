name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    fields:
      amount: decimal(18,2)
      key: {type: bytes, from: $key}
      value: {type: bytes, from: $value}
      headers: {type: json, from: $headers}
      sent: {type: timestamp, from: $timestamp}
streams:
  large:
    from: input
    steps:
      - filter: amount >= 250
    to: {kafka: {topic: ${JOB}-out, key: key, value: value, headers: headers, timestamp: sent}}
