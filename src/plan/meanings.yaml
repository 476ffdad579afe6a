# Each kind of step that has a meaning of its own. meanings.txt pins their hashes.
name: meanings
spouts:
  events:
    kafka: {topics: [events]}
    fields: {id: int, k: string, v: "decimal(9,2)", tags: list<string>, ts: {type: timestamp, unit: s}}
    event_time: {field: ts, delay: 5s}
    on_error: skip
  owners:
    kafka: {topics: [owners]}
    format: csv
    primary_key: [k]
    fields: {k: string, owner: string}
streams:
  unique:
    from: events
    steps:
      - dedup: {state: seen, key: [id], ttl: 1h}
      - filter: v / 2 > 0
      - each: {twice: v * 2}
  totals:
    from: unique
    steps:
      - flat_map: {tag: unnest(tags), twice: twice}
      - group_by: [tag]
      - persistent_aggregate: {state: totals, fields: {n: count(*), total: sum(twice + 1) FILTER (WHERE tag <> '')}}
    to: {kafka: {topic: totals, key: [tag]}}
  windows:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: windows, tumbling: 1m, late: drop, fields: {most: max(v)}}
  last:
    from: unique
    steps:
      - map: {k: k, last: v}
      - partition_persist: {state: last, key: [k], delete_when: last = 0, history: 1h}
  looked_up:
    from: unique
    steps:
      - state_query: {state: last, key: [k], as_of: ts}
      - project: [k, last]
      - join: {with: last, key: [k], within: 3s, state: joined, as: [k, a, b]}
views:
  by_owner:
    sql: SELECT owner, sum(v) AS total FROM unique JOIN owners USING (k) GROUP BY owner
    to: {kafka: {topic: by-owner}}
