package tine.peers;

import java.util.List;
import java.util.Optional;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeHint;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.kafka.lineage.DefaultKafkaDatasetFacet;
import org.apache.flink.connector.kafka.lineage.DefaultKafkaDatasetIdentifier;
import org.apache.flink.connector.kafka.lineage.KafkaDatasetFacet;
import org.apache.flink.connector.kafka.lineage.KafkaDatasetFacetProvider;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Passes large payments on whole. The source is chained to the sink and objects are reused, so Flink copies nothing. */
final class Forward {
  private Forward() {}

  static void add(StreamExecutionEnvironment environment, Request request) {
    var source = Main.source(request, request.input(), new LargePayments());
    environment
        .fromSource(source, WatermarkStrategy.noWatermarks(), request.input())
        .sinkTo(Main.sink(request, new Whole(request.output())));
  }

  private static final class LargePayments implements KafkaRecordDeserializationSchema<ConsumerRecord<byte[], byte[]>> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<ConsumerRecord<byte[], byte[]>> out) {
      if (Rows.isLarge(record.value())) {
        out.collect(record);
      }
    }

    @Override
    public TypeInformation<ConsumerRecord<byte[], byte[]>> getProducedType() {
      return TypeInformation.of(new TypeHint<ConsumerRecord<byte[], byte[]>>() {});
    }
  }

  private record Whole(String topic)
      implements KafkaRecordSerializationSchema<ConsumerRecord<byte[], byte[]>>, KafkaDatasetFacetProvider {
    /** The sink's pool of transactions must know the topic. */
    @Override
    public Optional<KafkaDatasetFacet> getKafkaDatasetFacet() {
      return Optional.of(new DefaultKafkaDatasetFacet(DefaultKafkaDatasetIdentifier.ofTopics(List.of(topic))));
    }

    @Override
    public ProducerRecord<byte[], byte[]> serialize(ConsumerRecord<byte[], byte[]> record, KafkaSinkContext context, Long time) {
      return new ProducerRecord<>(topic, null, record.timestamp(), record.key(), record.value(), record.headers());
    }
  }
}
