# Sends mended dead letters back to their topic. Each line is sent once, however often this runs.
name: resend
spouts:
  letters:
    file: {path: mended/*.jsonl}
    fields:
      source: string
      key: string
      key_base64: bytes
      payload: string
      payload_base64: bytes
      headers: json
      timestamp: timestamp
      truncated_from: int
streams:
  whole:
    from: letters
    steps:
      - filter: headers IS NOT NULL AND truncated_from IS NULL
      - each:
          key_bytes: coalesce(key_base64, CAST(key AS bytea))
          value_bytes: coalesce(payload_base64, CAST(payload AS bytea))
    to:
      kafka:
        topic: {field: source, among: [shop.payments]}
        key: key_bytes
        value: value_bytes
        headers: headers
        timestamp: timestamp
