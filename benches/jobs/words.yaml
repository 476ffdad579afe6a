name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  input:
    kafka: {topics: [${INPUT}]}
    format: text
streams:
  counts:
    from: input
    steps:
      - flat_map:
          word: unnest(split(line, ' '))
      - group_by: [word]
      - persistent_aggregate: {state: counts, fields: {count: count(*)}}
    to: {kafka: {topic: ${JOB}-out, key: [word]}}
queries:
  count:
    steps:
      - state_query: {state: counts, key: [args]}
      - project: [count]
