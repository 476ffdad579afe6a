package tine.peers;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Properties;
import java.util.function.ToLongFunction;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams: exactly_once_v2, RocksDB, and the record cache. */
public final class Main {
  record Total(long count, long cents) {}

  static final Serde<Total> TOTALS =
      Serdes.serdeFrom(
          (topic, total) -> ByteBuffer.allocate(16).putLong(total.count).putLong(total.cents).array(),
          (topic, bytes) -> new Total(ByteBuffer.wrap(bytes).getLong(0), ByteBuffer.wrap(bytes).getLong(8)));

  private Main() {}

  public static void main(String[] arguments) {
    Request.serve(Main::start);
  }

  private static AutoCloseable start(Request request) {
    var builder = new StreamsBuilder();
    var output =
        switch (request.job()) {
          case "totals" -> totals(input(builder, request));
          case "words" -> words(input(builder, request));
          case "tumbling", "sliding" -> Timed.windows(builder, request);
          case "payments" -> payments(builder, input(builder, request));
          case "dedup" -> Timed.dedup(builder, input(builder, request).mapValues(Rows::order), order -> order.id)
              .mapValues(Rows.Order::json);
          // Kafka Streams keeps a record's headers and timestamp by itself.
          case "forward" -> input(builder, request).filter((key, json) -> Rows.isLarge(json));
          case "lookup" -> lookUp(builder, request);
          default -> input(builder, request)
              .mapValues(Rows::order)
              .filter((key, order) -> order.isLarge())
              .mapValues(Rows.Order::json);
        };
    output.to(request.output(), Produced.with(Serdes.String(), Serdes.ByteArray()));
    var streams = new KafkaStreams(builder.build(), settings(request));
    streams.start();
    return streams::close;
  }

  private static KStream<String, byte[]> input(StreamsBuilder builder, Request request) {
    return builder.stream(request.input(), Consumed.with(Serdes.String(), Serdes.ByteArray()));
  }

  /** A global table is loaded before the stream starts. It is small, so it is kept on the heap. */
  private static KStream<String, byte[]> lookUp(StreamsBuilder builder, Request request) {
    var cities =
        builder.globalTable(
            request.table(),
            Consumed.with(Serdes.String(), Serdes.ByteArray()),
            Materialized.<String, byte[]>as(Stores.inMemoryKeyValueStore("merchants")).withCachingDisabled());
    return input(builder, request)
        .leftJoin(cities, (merchant, json) -> merchant, (json, row) -> Rows.order(json).withCity(Rows.merchant(row).city));
  }

  /** The records are keyed by merchant already, so there is no repartition. */
  private static KStream<String, byte[]> totals(KStream<String, byte[]> input) {
    var payments = input.mapValues(Rows::payment).filter((merchant, payment) -> payment.amount.signum() > 0);
    return addUp(payments, Rows.Payment::cents);
  }

  private static KStream<String, byte[]> payments(StreamsBuilder builder, KStream<String, byte[]> input) {
    var first = Timed.dedup(builder, input.mapValues(Rows::cardPayment), payment -> payment.id);
    return addUp(first, Rows.CardPayment::cents);
  }

  private static <T> KStream<String, byte[]> addUp(KStream<String, T> payments, ToLongFunction<T> cents) {
    return payments
        .groupByKey()
        .aggregate(
            () -> new Total(0, 0),
            (merchant, payment, total) -> new Total(total.count + 1, total.cents + cents.applyAsLong(payment)),
            Materialized.with(Serdes.String(), TOTALS))
        .toStream()
        .mapValues((merchant, total) -> Rows.total(merchant, total.count, total.cents));
  }

  /** Only the word crosses the repartition topic. */
  private static KStream<String, byte[]> words(KStream<String, byte[]> input) {
    byte[] nothing = {};
    return input
        .flatMapValues(line -> Arrays.asList(new String(line, StandardCharsets.UTF_8).split(" ")))
        .selectKey((key, word) -> word)
        .mapValues(word -> nothing)
        .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
        .count()
        .toStream()
        .mapValues(Rows::count);
  }

  private static Properties settings(Request request) {
    var settings = new Properties();
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, request.name());
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, request.brokers());
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, request.intervalMs());
    settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, Request.PARALLELISM);
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64L << 20);
    settings.put(StreamsConfig.STATE_DIR_CONFIG, request.folder());
    settings.put(StreamsConfig.producerPrefix("transaction.timeout.ms"), 60_000);
    // A poll or a fetch that waits longer than this would hold a commit back.
    settings.put(StreamsConfig.POLL_MS_CONFIG, request.intervalMs() / 10);
    Request.PRODUCER.forEach((name, value) -> settings.put(StreamsConfig.producerPrefix(name), value));
    return settings;
  }
}
