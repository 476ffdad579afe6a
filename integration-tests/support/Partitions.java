import java.util.HexFormat;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

/** Prints the partition that Java's producer gives each key. Its arguments are the number of partitions, and keys in hex. */
public final class Partitions {
  private Partitions() {}

  public static void main(String[] arguments) {
    int partitions = Integer.parseInt(arguments[0]);
    for (int index = 1; index < arguments.length; index++) {
      System.out.println(BuiltInPartitioner.partitionForKey(HexFormat.of().parseHex(arguments[index]), partitions));
    }
  }
}
