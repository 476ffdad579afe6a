# Passes large payments on just as they came, with their keys, headers and timestamps. Tombstones pass too.
name: large-payments
spouts:
  payments:
    kafka: {topics: [shop.payments]}
    tombstones: keep
    fields:
      amount: decimal(18,2)
      key: {type: bytes, from: $key}
      value: {type: bytes, from: $value}
      headers: {type: json, from: $headers}
      sent: {type: timestamp, from: $timestamp}
streams:
  large:
    from: payments
    steps:
      - filter: amount >= 1000 OR value IS NULL
    to:
      kafka: {topic: large.payments, key: key, value: value, headers: headers, timestamp: sent}
