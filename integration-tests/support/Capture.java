import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.util.Properties;

/**
 * Prints each change as Debezium's embedded engine gives it: the topic, the key and the value, with tabs between them. Each
 * argument is a setting, as NAME=VALUE.
 */
public final class Capture {
  private Capture() {}

  public static void main(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.setProperty("name", "capture");
    settings.setProperty("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
    settings.setProperty("database.hostname", "127.0.0.1");
    for (var argument : arguments) {
      var parts = argument.split("=", 2);
      settings.setProperty(parts[0], parts[1]);
    }
    var out = new java.io.PrintStream(System.out, true, java.nio.charset.StandardCharsets.UTF_8);
    DebeziumEngine.create(Json.class)
        .using(settings)
        .notifying(change -> out.println(change.destination() + "\t" + change.key() + "\t" + change.value()))
        .build()
        .run();
  }
}
