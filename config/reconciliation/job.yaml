# The payments on which a shop and its bank disagree.
name: reconciliation

spouts:
  shop:
    file: {path: shop.jsonl}
    primary_key: [id]
    fields: {id: string, amount: "decimal(18,2)"}
  bank:
    file: {path: bank.jsonl}
    primary_key: [id]
    fields: {id: string, amount: "decimal(18,2)"}

views:
  differences:
    sql: |
      SELECT id, shop.amount AS in_shop, bank.amount AS in_bank
      FROM shop FULL JOIN bank USING (id)
      WHERE shop.amount IS DISTINCT FROM bank.amount
    key: [id]
    to: stdout
