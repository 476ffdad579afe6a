package tine.peers;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;

/** One job that the benchmark asks a peer to run: one of those in {@code job.rs}. */
public record Request(
    String job, String brokers, String name, String input, int intervalMs, boolean hasLargeState, String folder) {

  /** As many as the machine has cores, which is Tine's default too. */
  public static final int PARALLELISM = Runtime.getRuntime().availableProcessors();

  /** Large batches, and the codec that Tine uses. */
  public static final Map<String, String> PRODUCER =
      Map.of("batch.size", "262144", "linger.ms", "20", "compression.type", "lz4");

  /** Starts a job, and gives the way to stop it. */
  public interface Peer {
    AutoCloseable start(Request request) throws Exception;
  }

  /** Of the windows, which are a minute long. */
  public Duration slide() {
    return Duration.ofSeconds(job.equals("sliding") ? 10 : 60);
  }

  public String table() {
    return input + "-table";
  }

  public String output() {
    return name + "-out";
  }

  /** Runs one job after another in this JVM: a line on standard input starts each, and the next line stops it. */
  public static void serve(Peer peer) {
    try (var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
      for (String line; (line = lines.readLine()) != null; ) {
        String[] words = line.split(" ", 7);
        int intervalMs = Integer.parseInt(words[4]);
        boolean isLarge = Boolean.parseBoolean(words[5]);
        var running = peer.start(new Request(words[0], words[1], words[2], words[3], intervalMs, isLarge, words[6]));
        lines.readLine();
        running.close();
        System.out.println("stopped");
      }
    } catch (Exception failure) {
      failure.printStackTrace();
    }
    // The systems leave threads that would keep the JVM alive.
    Runtime.getRuntime().halt(0);
  }
}
