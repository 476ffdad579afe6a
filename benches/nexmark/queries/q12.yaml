# The number of each bidder's bids in windows of processing time.
name: ${JOB}
batch: {interval: '${INTERVAL}'}
spouts:
  bid:
    kafka: {topics: [${INPUT}-bid]}
    fields: {bidder: int}
streams:
  q12:
    from: bid
    steps:
      - group_by: [bidder]
      - window: {state: bids, tumbling: 10s, fields: {bids: count(*)}}
    to: {kafka: {topic: ${JOB}-out}}
