# A row for each visit: a user's clicks with less than 30 minutes between them.
name: visits

spouts:
  clicks:
    file: {path: clicks.jsonl}
    fields:
      user: string
      page: string
      ts: timestamp
    event_time: {field: ts, delay: 30m}

streams:
  visits:
    from: clicks
    steps:
      - group_by: [user]
      - window:
          state: visits
          session: {gap: 30m, max_length: 12h}
          fields:
            clicks: count(*)
            entry: first_value(page ORDER BY ts)
            exit: last_value(page ORDER BY ts)
    to: stdout
