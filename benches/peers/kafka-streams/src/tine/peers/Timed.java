package tine.peers;

import java.time.Duration;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Windows by event time, and deduplication. The records are keyed by merchant, so neither needs a repartition. */
final class Timed {
  private static final Serde<Rows.Payment> PAYMENTS =
      Serdes.serdeFrom((topic, payment) -> null, (topic, json) -> Rows.payment(json));

  private Timed() {}

  /** Suppression keeps the record cache at work, which emitting on a window's close would turn off. */
  static KStream<String, byte[]> windows(StreamsBuilder builder, Request request) {
    var consumed =
        Consumed.with(Serdes.String(), PAYMENTS)
            .withTimestampExtractor((record, earlier) -> ((Rows.Payment) record.value()).ts.toEpochMilli());
    return builder.stream(request.input(), consumed)
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofMinutes(1)).advanceBy(request.slide()))
        .aggregate(
            () -> new Main.Total(0, 0),
            (merchant, payment, total) -> new Main.Total(total.count() + 1, total.cents() + payment.cents()),
            Materialized.with(Serdes.String(), Main.TOTALS))
        .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream()
        .map(
            (key, total) ->
                KeyValue.pair(
                    key.key(),
                    Rows.window(key.key(), key.window().start(), key.window().end(), total.count(), total.cents())));
  }

  /** It keeps each id's time, and is spared the scans that would expire them. */
  static <T> KStream<String, T> dedup(StreamsBuilder builder, KStream<String, T> rows, Function<T, String> id) {
    builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("seen"), Serdes.String(), Serdes.Long()));
    return rows.processValues(() -> new FirstOnly<>(id), "seen");
  }

  private static final class FirstOnly<T> extends ContextualFixedKeyProcessor<String, T, T> {
    private final Function<T, String> id;
    private KeyValueStore<String, Long> seen;

    FirstOnly(Function<T, String> id) {
      this.id = id;
    }

    @Override
    public void process(FixedKeyRecord<String, T> record) {
      if (seen == null) {
        seen = context().getStateStore("seen");
      }
      if (seen.putIfAbsent(id.apply(record.value()), record.timestamp()) == null) {
        context().forward(record);
      }
    }
  }
}
