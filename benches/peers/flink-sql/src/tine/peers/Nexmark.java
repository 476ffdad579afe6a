package tine.peers;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableException;
import org.apache.flink.table.functions.ScalarFunction;

/** Flink SQL on a local cluster. It runs the query in the request's folder, with the settings of the DataStream peer. */
public final class Nexmark {
  private Nexmark() {}

  public static void main(String[] arguments) {
    Request.serve(Nexmark::start);
  }

  private static AutoCloseable start(Request request) throws Exception {
    var folder = Path.of(request.folder());
    var environment = TableEnvironment.create(settings(request));
    String tables = Files.readString(folder.resolve("tables.sql"));
    for (String statement : tables.replace("${INPUT}", request.input()).replace("${SOURCE}", source(request)).strip().split(";")) {
      environment.executeSql(statement);
    }
    if (request.job().equals("q13")) {
      environment.createTemporarySystemFunction("side_value", new SideValue(folder.resolve("side.csv")));
    }
    try {
      Table rows = environment.sqlQuery(Files.readString(folder.resolve("query.sql")));
      var job = rows.executeInsert(sink(request, rows, Files.readString(folder.resolve("key")))).getJobClient().orElseThrow();
      System.out.println("planned: ok");
      return Main.canceller(job);
    } catch (TableException refusal) {
      System.out.println("planned: " + refusal.getMessage().lines().findFirst().orElseThrow());
      return () -> {};
    }
  }

  private static String source(Request request) {
    return """
        'connector' = 'kafka', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset',
        'properties.bootstrap.servers' = '%s', 'properties.group.id' = '%s',
        'properties.isolation.level' = 'read_committed', 'properties.max.poll.records' = '5000'
        """
        .formatted(request.brokers(), request.name());
  }

  /** With a key, the sink upserts, and buffers so that a key is written once in a checkpoint. */
  private static TableDescriptor sink(Request request, Table rows, String key) {
    var schema = Schema.newBuilder();
    var keyFields = List.of(key.split(", "));
    for (var column : rows.getResolvedSchema().getColumns()) {
      String type = column.getDataType().nullable().getLogicalType().asSerializableString();
      schema.column(column.getName(), keyFields.contains(column.getName()) ? type + " NOT NULL" : type);
    }
    var sink = TableDescriptor.forConnector(key.isEmpty() ? "kafka" : "upsert-kafka");
    if (!key.isEmpty()) {
      schema.primaryKey(keyFields);
      sink.option("key.format", "json");
      sink.option("sink.buffer-flush.max-rows", "50000");
      sink.option("sink.buffer-flush.interval", request.intervalMs() + "ms");
    }
    Request.PRODUCER.forEach((name, value) -> sink.option("properties." + name, value));
    return sink.schema(schema.build())
        .option("topic", request.output())
        .option("properties.bootstrap.servers", request.brokers())
        .option("properties.transaction.timeout.ms", "300000")
        .option("value.format", "json")
        .option("value.json.timestamp-format.standard", "ISO-8601")
        .option("sink.delivery-guarantee", "exactly-once")
        .option("sink.transactional-id-prefix", request.name())
        .option("sink.transaction-naming-strategy", "POOLING")
        .build();
  }

  private static Configuration settings(Request request) {
    var settings = Main.settings(request);
    settings.setString("parallelism.default", String.valueOf(Request.PARALLELISM));
    settings.setString("table.local-time-zone", "UTC");
    settings.setString("table.exec.mini-batch.enabled", "true");
    settings.setString("table.exec.mini-batch.allow-latency", request.intervalMs() + "ms");
    settings.setString("table.exec.mini-batch.size", "50000");
    settings.setString("table.optimizer.agg-phase-strategy", "TWO_PHASE");
    return settings;
  }

  /** The side input, on the heap. Flink's file connector has no lookup join. */
  public static final class SideValue extends ScalarFunction {
    private final Map<Long, String> values = new HashMap<>();

    SideValue(Path csv) throws IOException {
      for (String line : Files.readAllLines(csv).stream().skip(1).toList()) {
        String[] cells = line.split(",");
        values.put(Long.valueOf(cells[0]), cells[1]);
      }
    }

    public String eval(Long key) {
      return values.get(key);
    }
  }
}
