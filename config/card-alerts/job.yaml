# An alert for a card that is used three times in five minutes.
name: card-alerts

spouts:
  uses:
    file: {path: uses.jsonl}
    fields:
      card: string
      amount: decimal(18,2)
      ts: timestamp
    event_time: {field: ts, delay: 10s}

streams:
  alerts:
    from: uses
    steps:
      - group_by: [card]
      - window:
          state: recent
          sliding: {length: 5m, slide: 1m}
          fields:
            uses: count(*)
            total: sum(amount)
      - filter: uses >= 3
      - dedup: {state: alerted, key: [card], ttl: 1h}
    to: stdout
