name: ${JOB}
ledger: kafka
spouts:
  many:
    file: {path: many-*.csv}
    <<: &table
      format: {csv: {header: false, columns: [id, g, v]}}
      fields: {id: int, g: int, v: int}
      primary_key: [id]
      delete_when: v IS NULL
  few:
    file: {path: few-*.csv}
    <<: *table
views:
  answer:
    to: {kafka: {topic: ${JOB}-out}}
