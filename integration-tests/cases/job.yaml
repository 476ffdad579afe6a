# Steps and keys that the examples lack. job.test.yaml has their cases.
name: steps
parallelism: 2
guarantee: exactly_once

spouts:
  numbers:
    kafka: {topics: [numbers]}
    fields:
      k: string
      n: int
    on_error: skip
  events:
    kafka: {topics: [events], mode: transactional, start: earliest}
    tombstones: keep
    fields:
      key: {type: string, from: $key}
      trace: {type: string, from: $headers.trace}
      part: {type: int, from: $partition}
      sent: {type: timestamp, from: $timestamp}
      country: {type: string, from: card.country}
      extra: json
      tags: list<string>
      ratio: float
      topic: {type: string, from: $topic}
  clicks:
    kafka: {topics: [clicks]}
    format:
      avro: {registry: "http://127.0.0.1:1"}
    fields:
      ts: timestamp
    event_time: {field: ts, delay: 1m}
  lines:
    file: {path: no-such-file}
    format: text

streams:
  least: {from: numbers, steps: [global, min_by: n]}
  greatest: {from: numbers, steps: [batch_global, max_by: n]}
  first: {from: numbers, steps: [partition: n - n, min: [k DESC, n]]}
  last: {from: numbers, steps: [parallelism: 1, max: [k DESC, n]]}
  top: {from: numbers, steps: [shuffle, first_n: {n: 2, order: n DESC}]}
  copies: {from: numbers, steps: [broadcast, partition_aggregate: {rows: count(*)}]}
  by_key:
    from: numbers
    steps: [local_or_shuffle, identity, partition_by: [k], peek: seen, group_by: [k], aggregate: {sum: sum(n)}]
  scaled:
    from: numbers
    on_error: {dead_letter: {file: {path: dead.jsonl}}}
    steps:
      - map:
          scaled: ${FACTOR} / n
    to:
      - postgres: {url: "postgres://127.0.0.1:1/none", table: scaled}
      - file: {path: scaled.jsonl}
      - stdout
  minutes:
    from: numbers
    steps:
      - window: {state: minutes, tumbling: 1m, fields: {n: count(*)}}
  click_minutes:
    from: clicks
    steps:
      - window: {state: click_minutes, tumbling: 1m, time: event, late: drop, fields: {n: count(*)}}
  arrivals:
    from: clicks
    steps:
      - window: {state: arrivals, tumbling: 1h, time: processing, fields: {n: count(*)}}
  words:
    from: lines
    steps:
      - flat_map:
          word: unnest(split(line, ' '))
      - group_by: [word]
      - persistent_aggregate: {state: words, emit: final, fields: {n: count(*)}}

queries:
  count:
    steps:
      - state_query: {state: words, key: [args], on_miss: keep}
  all:
    steps: [state_scan: {state: words}, project: [word]]
