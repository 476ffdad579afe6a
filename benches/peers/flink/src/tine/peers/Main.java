package tine.peers;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import java.util.function.Function;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Flink's DataStream API on a local cluster: RocksDB, incremental checkpoints and the exactly-once Kafka sink. */
public final class Main {
  /** A key, a count and cents. */
  static final TypeInformation<Tuple3<String, Long, Long>> PART =
      Types.TUPLE(Types.STRING, Types.LONG, Types.LONG);

  /** A key and a payload. */
  static final TypeInformation<Tuple2<String, byte[]>> RECORD =
      Types.TUPLE(Types.STRING, Types.PRIMITIVE_ARRAY(Types.BYTE));

  private Main() {}

  public static void main(String[] arguments) {
    Request.serve(Main::start);
  }

  private static AutoCloseable start(Request request) throws Exception {
    var environment = StreamExecutionEnvironment.createLocalEnvironment(Request.PARALLELISM, settings(request));
    if (request.job().equals("forward")) {
      Forward.add(environment, request);
      return canceller(environment.executeAsync());
    }
    Function<String, DataStream<byte[]>> read =
        topic ->
            environment.fromSource(
                source(request, topic, KafkaRecordDeserializationSchema.<byte[]>valueOnly(ByteArrayDeserializer.class)),
                WatermarkStrategy.noWatermarks(),
                topic);
    var output =
        switch (request.job()) {
          case "totals" -> addUp(read.apply(request.input()).flatMap(Main::payment, PART), request);
          case "payments" -> addUp(Keyed.firstPayments(read.apply(request.input())), request);
          case "words" -> addUp(read.apply(request.input()).flatMap(Main::words, PART), request);
          case "tumbling", "sliding" -> Windows.of(environment, request);
          case "dedup" -> Keyed.dedup(read.apply(request.input()));
          case "lookup" -> Keyed.lookUp(read.apply(request.input()), read.apply(request.table()));
          default -> read.apply(request.input()).flatMap(Main::largeOrder, RECORD);
        };
    output.sinkTo(sink(request, keysAndPayloads(request)));
    return canceller(environment.executeAsync());
  }

  /** Cancels a job, and waits for its end. */
  static AutoCloseable canceller(JobClient job) {
    return () -> {
      var ended = job.getJobExecutionResult();
      job.cancel().get();
      ended.handle((result, cancelled) -> result).get();
    };
  }

  private static void payment(byte[] json, Collector<Tuple3<String, Long, Long>> out) {
    var payment = Rows.payment(json);
    if (payment.amount.signum() > 0) {
      out.collect(Tuple3.of(payment.merchant, 1L, payment.cents()));
    }
  }

  private static void words(byte[] line, Collector<Tuple3<String, Long, Long>> out) {
    for (String word : new String(line, StandardCharsets.UTF_8).split(" ")) {
      out.collect(Tuple3.of(word, 1L, 0L));
    }
  }

  private static void largeOrder(byte[] json, Collector<Tuple2<String, byte[]>> out) {
    var order = Rows.order(json);
    if (order.isLarge()) {
      out.collect(Tuple2.of(order.merchant, order.json()));
    }
  }

  /** Combining does not help where a key rarely comes twice in a checkpoint. */
  private static DataStream<Tuple2<String, byte[]>> addUp(DataStream<Tuple3<String, Long, Long>> parts, Request request) {
    var combined = request.hasLargeState() ? parts : parts.transform("combine", PART, new Combine());
    return combined.keyBy(part -> part.f0, Types.STRING).process(new Totals(request.job().equals("words")), RECORD);
  }

  private static final class Totals extends KeyedProcessFunction<String, Tuple3<String, Long, Long>, Tuple2<String, byte[]>> {
    private final boolean isWords;
    private transient ValueState<Tuple2<Long, Long>> state;

    Totals(boolean isWords) {
      this.isWords = isWords;
    }

    @Override
    public void open(OpenContext context) {
      TypeInformation<Tuple2<Long, Long>> type = Types.TUPLE(Types.LONG, Types.LONG);
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("totals", type));
    }

    @Override
    public void processElement(Tuple3<String, Long, Long> part, Context context, Collector<Tuple2<String, byte[]>> out)
        throws Exception {
      var before = state.value();
      var total = before == null ? Tuple2.of(part.f1, part.f2) : Tuple2.of(before.f0 + part.f1, before.f1 + part.f2);
      state.update(total);
      out.collect(Tuple2.of(part.f0, isWords ? Rows.count(part.f0, total.f0) : Rows.total(part.f0, total.f0, total.f1)));
    }
  }

  /** Flink can't tell a lambda's type here. */
  private record Part(boolean isKey) implements SerializationSchema<Tuple2<String, byte[]>> {
    @Override
    public byte[] serialize(Tuple2<String, byte[]> row) {
      return isKey ? row.f0.getBytes(StandardCharsets.UTF_8) : row.f1;
    }
  }

  static <T> KafkaSource<T> source(Request request, String topic, KafkaRecordDeserializationSchema<T> schema) {
    return KafkaSource.<T>builder()
        .setBootstrapServers(request.brokers())
        .setTopics(topic)
        .setGroupId(request.name())
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setDeserializer(schema)
        .setProperty("isolation.level", "read_committed")
        .setProperty("max.poll.records", "5000")
        .build();
  }

  private static KafkaRecordSerializationSchema<Tuple2<String, byte[]>> keysAndPayloads(Request request) {
    return KafkaRecordSerializationSchema.<Tuple2<String, byte[]>>builder()
        .setTopic(request.output())
        .setKeySerializationSchema(new Part(true))
        .setValueSerializationSchema(new Part(false))
        .build();
  }

  static <T> KafkaSink<T> sink(Request request, KafkaRecordSerializationSchema<T> records) {
    var producer = new Properties();
    producer.putAll(Request.PRODUCER);
    producer.put("transaction.timeout.ms", "300000");
    return KafkaSink.<T>builder()
        .setBootstrapServers(request.brokers())
        .setKafkaProducerConfig(producer)
        .setRecordSerializer(records)
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(request.name())
        .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
        .build();
  }

  static Configuration settings(Request request) {
    return Configuration.fromMap(
        Map.ofEntries(
            Map.entry("execution.checkpointing.interval", request.intervalMs() + "ms"),
            Map.entry("execution.checkpointing.incremental", "true"),
            Map.entry("execution.checkpointing.dir", "file://" + request.folder() + "/checkpoints"),
            Map.entry("state.backend.type", "rocksdb"),
            Map.entry("state.backend.rocksdb.localdir", request.folder()),
            Map.entry("state.backend.rocksdb.use-bloom-filter", "true"),
            Map.entry("taskmanager.memory.managed.size", "512m"),
            Map.entry("pipeline.object-reuse", "true"),
            Map.entry("restart-strategy.type", "none"),
            Map.entry("jobmanager.bind-host", "127.0.0.1"),
            Map.entry("taskmanager.bind-host", "127.0.0.1"),
            Map.entry("rest.bind-address", "127.0.0.1"),
            Map.entry("rest.bind-port", "0")));
  }
}
