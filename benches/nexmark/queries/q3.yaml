# Who sells in one category, in three states?
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  person:
    kafka: {topics: [${INPUT}-person]}
    fields: {id: int, name: string, city: string, state: string}
  auction:
    kafka: {topics: [${INPUT}-auction]}
    fields: {id: int, seller: int, category: int}
views:
  q3:
    sql: |
      SELECT p.name, p.city, p.state, a.id
      FROM auction a JOIN person p ON a.seller = p.id
      WHERE a.category = 10 AND p.state IN ('or', 'id', 'ca')
    to: {kafka: {topic: ${JOB}-out}}
