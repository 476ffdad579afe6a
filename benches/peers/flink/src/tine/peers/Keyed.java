package tine.peers;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.BroadcastProcessFunction;
import org.apache.flink.util.Collector;

/** Deduplication, and the lookup in a table. */
final class Keyed {
  /** An id, a merchant, and the record to write. */
  private static final TypeInformation<Tuple3<String, String, byte[]>> ORDER =
      Types.TUPLE(Types.STRING, Types.STRING, Types.PRIMITIVE_ARRAY(Types.BYTE));

  /** An id, a merchant and cents. */
  private static final TypeInformation<Tuple3<String, String, Long>> PAYMENT =
      Types.TUPLE(Types.STRING, Types.STRING, Types.LONG);

  private static final MapStateDescriptor<String, String> CITIES =
      new MapStateDescriptor<>("cities", Types.STRING, Types.STRING);

  private Keyed() {}

  static DataStream<Tuple2<String, byte[]>> dedup(DataStream<byte[]> input) {
    return input
        .map(Keyed::order, ORDER)
        .keyBy(order -> order.f0, Types.STRING)
        .filter(new FirstOnly<>(Duration.ofDays(1)))
        .map(order -> Tuple2.of(order.f1, order.f2), Main.RECORD);
  }

  /** Each id's first payment, as a part of its merchant's total. */
  static DataStream<Tuple3<String, Long, Long>> firstPayments(DataStream<byte[]> input) {
    return input
        .map(Keyed::payment, PAYMENT)
        .keyBy(payment -> payment.f0, Types.STRING)
        .filter(new FirstOnly<>(Duration.ofDays(7)))
        .map(payment -> Tuple3.of(payment.f1, 1L, payment.f2), Main.PART);
  }

  private static Tuple3<String, String, Long> payment(byte[] json) {
    var payment = Rows.cardPayment(json);
    return Tuple3.of(payment.id, payment.merchant.id, payment.cents());
  }

  private static Tuple3<String, String, byte[]> order(byte[] json) {
    var order = Rows.order(json);
    return Tuple3.of(order.id, order.merchant, order.json());
  }

  /** The table is small, so it is broadcast state: on the heap, and with no shuffle of the stream. */
  static DataStream<Tuple2<String, byte[]>> lookUp(DataStream<byte[]> input, DataStream<byte[]> table) {
    return input.connect(table.broadcast(CITIES)).process(new AddCity(), Main.RECORD);
  }

  private static final class FirstOnly<T> extends RichFilterFunction<T> {
    private final Duration ttl;
    private transient ValueState<Boolean> seen;

    FirstOnly(Duration ttl) {
      this.ttl = ttl;
    }

    @Override
    public void open(OpenContext context) {
      var descriptor = new ValueStateDescriptor<>("seen", Types.BOOLEAN);
      descriptor.enableTimeToLive(StateTtlConfig.newBuilder(ttl).build());
      seen = getRuntimeContext().getState(descriptor);
    }

    @Override
    public boolean filter(T row) throws Exception {
      if (seen.value() != null) {
        return false;
      }
      seen.update(true);
      return true;
    }
  }

  /** Flink can't read one input first, so the few orders that overtake their merchant wait for it. */
  private static final class AddCity extends BroadcastProcessFunction<byte[], byte[], Tuple2<String, byte[]>> {
    private final HashMap<String, List<Rows.Order>> waiting = new HashMap<>();

    @Override
    public void processElement(byte[] json, ReadOnlyContext context, Collector<Tuple2<String, byte[]>> out)
        throws Exception {
      var order = Rows.order(json);
      String city = context.getBroadcastState(CITIES).get(order.merchant);
      if (city == null) {
        waiting.computeIfAbsent(order.merchant, merchant -> new ArrayList<>()).add(order);
      } else {
        out.collect(Tuple2.of(order.merchant, order.withCity(city)));
      }
    }

    @Override
    public void processBroadcastElement(byte[] json, Context context, Collector<Tuple2<String, byte[]>> out)
        throws Exception {
      var row = Rows.merchant(json);
      context.getBroadcastState(CITIES).put(row.merchant, row.city);
      for (var order : waiting.getOrDefault(row.merchant, List.of())) {
        out.collect(Tuple2.of(row.merchant, order.withCity(row.city)));
      }
      waiting.remove(row.merchant);
    }
  }
}
