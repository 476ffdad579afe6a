# Tables, and views with every operator that keeps state. The backup is of a job that had read rows-1.csv. By then the bags of
# the group `big` were paged maps, and a deleted key had a version.
name: fixture

spouts:
  rows:
    file: {path: rows-*.csv}
    format: csv
    primary_key: [id]
    version: version
    delete_when: v IS NULL
    fields: {id: int, version: int, g: string, v: "decimal(9,2)"}

views:
  groups:
    sql: |
      SELECT g, count(*) AS n, sum(v) AS total, max(v) AS greatest, count(DISTINCT v) AS kinds, var_pop(v) AS spread
      FROM rows GROUP BY g
  top:
    sql: SELECT id, v FROM rows ORDER BY v DESC LIMIT 2
  lonely:
    sql: SELECT g FROM rows a WHERE NOT EXISTS (SELECT 1 FROM rows b WHERE b.g = a.g AND b.v > a.v)
