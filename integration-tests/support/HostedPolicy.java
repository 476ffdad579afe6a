import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics as a hosted cluster does: for a setting that it names, for one that it does not, or for good. */
public final class HostedPolicy implements CreateTopicPolicy {
  @Override
  public void validate(RequestMetadata request) {
    if (request.configs().containsKey("segment.ms")) {
      throw new PolicyViolationException("segment.ms can't be set on this plan");
    }
    if (request.configs().containsKey("delete.retention.ms")) {
      throw new PolicyViolationException("some setting is not allowed");
    }
    if (request.topic().startsWith("over-quota") && request.topic().endsWith("-tine-ledger")) {
      throw new PolicyViolationException("this account has used up its partitions");
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
