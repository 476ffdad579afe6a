package tine.peers;

import java.time.Duration;
import java.util.HashMap;
import java.util.TreeMap;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/** Windows by event time, with a watermark for each Kafka partition. */
final class Windows {
  private Windows() {}

  static DataStream<Tuple2<String, byte[]>> of(StreamExecutionEnvironment environment, Request request) {
    var watermarks =
        WatermarkStrategy.<Tuple3<String, Long, Long>>forMonotonousTimestamps()
            .withTimestampAssigner((payment, earlier) -> payment.f1);
    var source = Main.source(request, request.input(), KafkaRecordDeserializationSchema.valueOnly(new Payments()));
    return environment
        .fromSource(source, watermarks, "input", Main.PART)
        .transform("combine", Main.PART, new CombineSlices(request.slide().toMillis()))
        .keyBy(part -> part.f0, Types.STRING)
        .window(SlidingEventTimeWindows.of(Duration.ofMinutes(1), request.slide()))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1 + b.f1, a.f2 + b.f2), new Write(), Main.RECORD);
  }

  /** A merchant, a time and cents. */
  private static final class Payments extends AbstractDeserializationSchema<Tuple3<String, Long, Long>> {
    @Override
    public Tuple3<String, Long, Long> deserialize(byte[] json) {
      var payment = Rows.payment(json);
      return Tuple3.of(payment.merchant, payment.ts.toEpochMilli(), payment.cents());
    }
  }

  /** Adds up each key and slice before the shuffle, as Flink SQL's local window aggregation does. */
  private static final class CombineSlices extends AbstractStreamOperator<Tuple3<String, Long, Long>>
      implements OneInputStreamOperator<Tuple3<String, Long, Long>, Tuple3<String, Long, Long>> {
    private final long slideMs;
    private final TreeMap<Long, HashMap<String, long[]>> slices = new TreeMap<>();

    CombineSlices(long slideMs) {
      this.slideMs = slideMs;
    }

    @Override
    public void processElement(StreamRecord<Tuple3<String, Long, Long>> record) {
      var payment = record.getValue();
      var slice = slices.computeIfAbsent(payment.f1 - payment.f1 % slideMs + slideMs - 1, last -> new HashMap<>());
      long[] total = slice.computeIfAbsent(payment.f0, key -> new long[2]);
      total[0] += 1;
      total[1] += payment.f2;
    }

    @Override
    public void processWatermark(Watermark watermark) throws Exception {
      flush(watermark.getTimestamp());
      super.processWatermark(watermark);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
      flush(Long.MAX_VALUE);
    }

    private void flush(long until) {
      var ended = slices.headMap(until, true);
      ended.forEach(
          (last, slice) ->
              slice.forEach((key, total) -> output.collect(new StreamRecord<>(Tuple3.of(key, total[0], total[1]), last))));
      ended.clear();
    }
  }

  private static final class Write
      implements WindowFunction<Tuple3<String, Long, Long>, Tuple2<String, byte[]>, String, TimeWindow> {
    @Override
    public void apply(
        String key, TimeWindow window, Iterable<Tuple3<String, Long, Long>> totals, Collector<Tuple2<String, byte[]>> out) {
      var total = totals.iterator().next();
      out.collect(Tuple2.of(key, Rows.window(key, window.getStart(), window.getEnd(), total.f1, total.f2)));
    }
  }
}
