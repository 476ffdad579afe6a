package tine.peers;

import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.storm.Config;
import org.apache.storm.DaemonConfig;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.kafka.spout.FirstPollOffsetStrategy;
import org.apache.storm.kafka.spout.trident.KafkaTridentSpoutConfig;
import org.apache.storm.kafka.spout.trident.KafkaTridentSpoutOpaque;
import org.apache.storm.kafka.trident.TridentKafkaStateFactory;
import org.apache.storm.kafka.trident.TridentKafkaStateUpdater;
import org.apache.storm.kafka.trident.mapper.FieldNameBasedTupleToKafkaMapper;
import org.apache.storm.kafka.trident.mapper.TridentTupleToKafkaMapper;
import org.apache.storm.kafka.trident.selector.DefaultTopicSelector;
import org.apache.storm.shade.org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.trident.Stream;
import org.apache.storm.trident.TridentTopology;
import org.apache.storm.trident.operation.BaseFunction;
import org.apache.storm.trident.operation.CombinerAggregator;
import org.apache.storm.trident.operation.TridentCollector;
import org.apache.storm.trident.testing.MemoryMapState;
import org.apache.storm.trident.tuple.TridentTuple;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/**
 * Trident in local mode, with the opaque Kafka spout. It does less than the others: its state is on the heap, and its
 * Kafka sink has no transactions.
 */
public final class Main {
  private static final Fields RECORD = new Fields("key", "payload");

  private Main() {}

  public static void main(String[] arguments) throws Exception {
    var cluster =
        new LocalCluster.Builder()
            .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"))
            .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, startZooKeeper())
            .withDaemonConf(DaemonConfig.SUPERVISOR_MONITOR_FREQUENCY_SECS, 1)
            .withDaemonConf(DaemonConfig.NIMBUS_MONITOR_FREQ_SECS, 1)
            .build();
    Request.serve(request -> start(cluster, request));
  }

  /** The local cluster's own would listen on every interface. Gives the port. */
  private static int startZooKeeper() throws Exception {
    var folder = Files.createTempDirectory(Path.of("."), "zookeeper").toFile();
    var listener = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 0);
    listener.startup(new ZooKeeperServer(folder, folder, 2000));
    return listener.getLocalPort();
  }

  private static AutoCloseable start(LocalCluster cluster, Request request) throws Exception {
    var topology = new TridentTopology();
    var input = topology.newStream(request.name(), spout(request)).parallelismHint(Request.PARALLELISM);
    var rows = input.each(new Fields("bytes"), new Read(request.job()), new Fields("key", "part"));
    var output =
        request.job().equals("filter")
            ? rows.project(new Fields("key", "part")).map(tuple -> new Values(tuple.get(0), tuple.get(1)), RECORD)
            : addUp(rows, request.job().equals("words"));
    output.partitionPersist(sink(request), RECORD, new TridentKafkaStateUpdater<>());

    var settings = new Config();
    settings.setMaxSpoutPending(2);
    settings.setMessageTimeoutSecs(120);
    settings.registerSerialization(long[].class);
    // Under a backlog it cuts batches without pause, as Tine does.
    settings.put(Config.TOPOLOGY_TRIDENT_BATCH_EMIT_INTERVAL_MILLIS, Math.min(request.intervalMs(), 100));
    cluster.submitTopology(request.name(), settings, topology.build());
    return () -> {
      var now = new KillOptions();
      now.set_wait_secs(0);
      cluster.killTopologyWithOpts(request.name(), now);
      // Its worker ends a moment after the call returns.
      Thread.sleep(3000);
    };
  }

  private static Stream addUp(Stream rows, boolean isWords) {
    return rows.groupBy(new Fields("key"))
        .persistentAggregate(new MemoryMapState.Factory(), new Fields("part"), new Add(), new Fields("total"))
        .parallelismHint(Request.PARALLELISM)
        .newValuesStream()
        .map(
            tuple -> {
              String key = tuple.getString(0);
              long[] total = (long[]) tuple.get(1);
              return new Values(key, isWords ? Rows.count(key, total[0]) : Rows.total(key, total[0], total[1]));
            },
            RECORD);
  }

  /** Emits a key with its count and cents, or with the record to forward. */
  private static final class Read extends BaseFunction {
    private final String job;

    Read(String job) {
      this.job = job;
    }

    @Override
    public void execute(TridentTuple tuple, TridentCollector out) {
      byte[] bytes = tuple.getBinary(0);
      switch (job) {
        case "totals" -> {
          var payment = Rows.payment(bytes);
          if (payment.amount.signum() > 0) {
            out.emit(new Values(payment.merchant, new long[] {1, payment.cents()}));
          }
        }
        case "words" -> {
          for (String word : new String(bytes, StandardCharsets.UTF_8).split(" ")) {
            out.emit(new Values(word, new long[] {1, 0}));
          }
        }
        default -> {
          var order = Rows.order(bytes);
          if (order.isLarge()) {
            out.emit(new Values(order.merchant, order.json()));
          }
        }
      }
    }
  }

  private static final class Add implements CombinerAggregator<long[]> {
    @Override
    public long[] init(TridentTuple tuple) {
      return (long[]) tuple.get(0);
    }

    @Override
    public long[] combine(long[] first, long[] second) {
      return new long[] {first[0] + second[0], first[1] + second[1]};
    }

    @Override
    public long[] zero() {
      return new long[2];
    }
  }

  /** A batch is one poll of each partition, so polls are made large. */
  private static KafkaTridentSpoutOpaque<byte[], byte[]> spout(Request request) {
    return new KafkaTridentSpoutOpaque<>(
        new KafkaTridentSpoutConfig.Builder<byte[], byte[]>(request.brokers(), request.input())
            .setProp("key.deserializer", ByteArrayDeserializer.class)
            .setProp("value.deserializer", ByteArrayDeserializer.class)
            .setProp("isolation.level", "read_committed")
            .setProp("max.poll.records", 100_000)
            .setProp("max.partition.fetch.bytes", 2 << 20)
            .setProp("fetch.max.wait.ms", 5)
            .setPollTimeoutMs(request.intervalMs() / 2)
            .setFirstPollOffsetStrategy(FirstPollOffsetStrategy.UNCOMMITTED_EARLIEST)
            .setRecordTranslator(record -> new Values((Object) record.value()), new Fields("bytes"))
            .build());
  }

  private static TridentKafkaStateFactory<String, byte[]> sink(Request request) {
    var producer = new Properties();
    producer.putAll(Request.PRODUCER);
    producer.put("bootstrap.servers", request.brokers());
    producer.put("key.serializer", StringSerializer.class.getName());
    producer.put("value.serializer", ByteArraySerializer.class.getName());
    @SuppressWarnings("unchecked") // Storm declares this class without its type arguments.
    TridentTupleToKafkaMapper<String, byte[]> mapper = new FieldNameBasedTupleToKafkaMapper<>("key", "payload");
    return new TridentKafkaStateFactory<String, byte[]>()
        .withProducerProperties(producer)
        .withKafkaTopicSelector(new DefaultTopicSelector(request.output()))
        .withTridentTupleToKafkaMapper(mapper);
  }
}
