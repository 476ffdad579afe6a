# The backup beside this file is of a version whose months had 30.44 days. It has read `in0`, and its window is still open.
name: months
batch: {max_records: 1}
spouts:
  input:
    file: {path: in*}
    fields: {t: timestamp, a: int}
    event_time: t
streams:
  out:
    from: input
    steps:
      - window: {state: months, tumbling: 1 month, fields: {total: sum(a)}}
    to: stdout
