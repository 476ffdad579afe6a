name: ${JOB}
spouts:
  input:
    file: {path: '${INPUT}'}
    format: csv
    fields:
      id: string
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
streams:
  all:
    from: input
    to: {postgres: {url: '${PG}', table: payments}}
