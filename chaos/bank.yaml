# Each transfer takes from one account and gives to another, so the balances of any committed batch add up to 0.
name: ${JOB}
batch: {interval: 30ms}

spouts:
  transfers:
    kafka: {topics: [${JOB}-transfers], mode: ${MODE}}
    fields:
      id: {type: int, required: true}
      payer: string
      payee: string
      amount: decimal(18,2)
    on_error:
      dead_letter: {kafka: {topic: ${JOB}-dead}}

streams:
  posted:
    from: transfers
    steps:
      - project: [id]
    to:
      - kafka: {topic: ${JOB}-posted}
      - file: {path: posted.jsonl}
  debits:
    from: transfers
    steps:
      - map: {account: payer, change: 0 - amount}
  credits:
    from: transfers
    steps:
      - map: {account: payee, change: 0 + amount}
  balances:
    from: [debits, credits]
    steps:
      - group_by: [account]
      - persistent_aggregate:
          state: balances
          fields: {legs: count(*), balance: sum(change)}
    to:
      kafka: {topic: ${JOB}-balances, key: [account], decimals: string}

queries:
  total:
    steps:
      - flat_map:
          account: unnest(split(args, ','))
      - state_query: {state: balances, key: [account]}
      - aggregate: {legs: sum(legs), balance: sum(balance)}
