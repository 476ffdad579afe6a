# The settings of a deployment, at their defaults. Use a copy with `tine run --config FILE`.
brokers: 127.0.0.1:9092
data_dir: tine-data
listen: 127.0.0.1:9480
memory: 512MiB
deployment: default
transaction_timeout: 30s
failover_timeout: 10s
shutdown_timeout: 20s
query_timeout: 5s
log_format: plain
log_level: info

# Any librdkafka property. Secrets can come from variables instead, such as TINE_KAFKA_SASL_PASSWORD.
kafka:
  client.id: tine
