# Each bid with the three folders of its URL.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {auction: int, bidder: int, price: int, channel: string, url: string}
views:
  q22:
    sql: |
      SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS first_folder, split_part(url, '/', 5) AS second_folder,
        split_part(url, '/', 6) AS third_folder
      FROM bid
    to: {kafka: {topic: ${JOB}-out}}
