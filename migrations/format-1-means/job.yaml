# The backup beside this file is of a version that did not record the input types of aggregates.
name: means
spouts:
  input:
    file: {path: in*}
    fields: {k: string, x: 'float', y: 'int'}
streams:
  out:
    from: input
    steps:
      - group_by: [k]
      - persistent_aggregate: {state: s, fields: {of_x: avg(x), of_y: avg(y), most: max(y)}}
