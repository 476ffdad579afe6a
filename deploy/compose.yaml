# The payments job with a Kafka and a Prometheus, for trying out: `docker compose -f deploy/compose.yaml up`.
name: tine

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  topics:
    image: apache/kafka:4.1.0
    depends_on: [kafka]
    restart: on-failure
    entrypoint: [sh, -ec]
    command:
      - for topic in payments merchant-totals; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --partitions 6 --topic $$topic;
        done

  tine:
    build: ..
    depends_on:
      topics: {condition: service_completed_successfully}
    # Its port is published on loopback alone, so it needs no token.
    command: [run, /etc/tine/payments.yaml, --brokers, "kafka:19092", --allow-anonymous]
    ports: ["127.0.0.1:9480:9480"]
    volumes: ["../config:/etc/tine:ro", "tine:/var/lib/tine"]
    restart: on-failure
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/tine/deploy/prometheus.yaml]
    ports: ["127.0.0.1:9090:9090"]
    volumes: [".:/etc/tine/deploy:ro", "../config:/etc/tine/config:ro"]

volumes:
  kafka:
  tine:
