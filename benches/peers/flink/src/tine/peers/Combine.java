package tine.peers;

import java.util.HashMap;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Adds up each key before the shuffle, as Flink SQL's local aggregation does. It is empty at every checkpoint. */
final class Combine extends AbstractStreamOperator<Tuple3<String, Long, Long>>
    implements OneInputStreamOperator<Tuple3<String, Long, Long>, Tuple3<String, Long, Long>> {
  private final HashMap<String, long[]> totals = new HashMap<>();

  @Override
  public void processElement(StreamRecord<Tuple3<String, Long, Long>> record) {
    var part = record.getValue();
    long[] total = totals.computeIfAbsent(part.f0, key -> new long[2]);
    total[0] += part.f1;
    total[1] += part.f2;
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    totals.forEach((key, total) -> output.collect(new StreamRecord<>(Tuple3.of(key, total[0], total[1]))));
    totals.clear();
  }
}
