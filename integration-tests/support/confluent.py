"""What a test's own Python starts with: a registry's client, and ways to write and read the job's topics."""

import json
import os

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import IntegerDeserializer, MessageField, SerializationContext

JOB = os.environ["JOB"]
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}

registry = SchemaRegistryClient({"url": os.environ["REGISTRY"]})
producer = Producer({"bootstrap.servers": os.environ["BROKERS"]})


def send(write_value, value, write_key=None, key=None):
    """Sends one record to the job's input."""
    headers = []
    if write_key:
        key = write_key(key, SerializationContext(JOB, MessageField.KEY, headers))
    value = write_value(value, SerializationContext(JOB, MessageField.VALUE, headers))
    producer.produce(JOB, value, key, partition=0, headers=headers)


def read(topic, read_key, read_value):
    """Yields the key and the value of each record of a topic that has one partition."""
    consumer = Consumer({"bootstrap.servers": os.environ["BROKERS"], "group.id": "reader", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, 0, 0)])
    while not (record := consumer.poll(60)).error():
        yield (
            read_key(record.key(), SerializationContext(topic, MessageField.KEY, record.headers())),
            read_value(record.value(), SerializationContext(topic, MessageField.VALUE, record.headers())),
        )
    assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
    consumer.close()
