import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.util.Properties;

/**
 * Prints each change of the publication `changes` as Debezium's embedded engine gives it: the topic, the key and the value,
 * with tabs between them. Its arguments are the port, and whether to wrap.
 */
public final class Capture {
  private Capture() {}

  public static void main(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.load(
        new java.io.StringReader(
            """
            name=capture
            connector.class=io.debezium.connector.postgresql.PostgresConnector
            offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
            database.hostname=127.0.0.1
            database.port=%1$s
            database.user=tine
            database.password=tine-password
            database.dbname=postgres
            topic.prefix=shop%2$s
            plugin.name=pgoutput
            slot.name=slot_%2$s
            publication.name=changes
            table.include.list=public.source.*
            converter.schemas.enable=%2$s
            """
                .formatted(arguments[0], arguments[1])));
    var out = new java.io.PrintStream(System.out, true, java.nio.charset.StandardCharsets.UTF_8);
    DebeziumEngine.create(Json.class)
        .using(settings)
        .notifying(change -> out.println(change.destination() + "\t" + change.key() + "\t" + change.value()))
        .build()
        .run();
  }
}
