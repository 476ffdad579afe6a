package tine.peers;

import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONWriter;
import java.math.BigDecimal;
import java.time.Instant;

/** JSON in and out, through fastjson2. Each job reads the fields that Tine's topology declares, and no more. */
public final class Rows {
  private static final BigDecimal FORWARDED = new BigDecimal("250.00");

  private Rows() {}

  /** What keyed totals reads. */
  public static final class Payment {
    public String merchant;
    public BigDecimal amount;
    public Instant ts;

    public long cents() {
      return amount.movePointRight(2).longValueExact();
    }
  }

  /** What deduplicated totals reads, of a nested record. */
  public static final class CardPayment {
    public String id;
    public Instant ts;
    public Reference merchant;
    public Amount amount;

    public long cents() {
      return amount.value.movePointRight(2).longValueExact();
    }
  }

  public static final class Reference {
    public String id;
  }

  public static final class Amount {
    public BigDecimal value;
  }

  /** What forwarding whole records reads. */
  public static final class Priced {
    public BigDecimal amount;
  }

  /** What filter and forward reads. */
  public static final class Order {
    public String id;
    public String merchant;
    public BigDecimal amount;

    public boolean isLarge() {
      return amount.compareTo(FORWARDED) >= 0;
    }

    public byte[] json() {
      return withCity(null);
    }

    public byte[] withCity(String city) {
      try (var out = begin("id", id)) {
        name(out, "merchant").writeString(merchant);
        name(out, "amount").writeDecimal(amount);
        if (city != null) {
          name(out, "city").writeString(city);
        }
        return end(out);
      }
    }
  }

  /** A row of the table that is looked up. */
  public static final class Merchant {
    public String merchant;
    public String city;
  }

  public static Merchant merchant(byte[] json) {
    return JSON.parseObject(json, Merchant.class);
  }

  public static byte[] window(String merchant, long startMs, long endMs, long count, long cents) {
    try (var out = begin("merchant", merchant)) {
      name(out, "window_start").writeString(Instant.ofEpochMilli(startMs).toString());
      name(out, "window_end").writeString(Instant.ofEpochMilli(endMs).toString());
      name(out, "count").writeInt64(count);
      name(out, "total").writeDecimal(BigDecimal.valueOf(cents, 2));
      return end(out);
    }
  }

  public static Payment payment(byte[] json) {
    return JSON.parseObject(json, Payment.class);
  }

  public static CardPayment cardPayment(byte[] json) {
    return JSON.parseObject(json, CardPayment.class);
  }

  public static boolean isLarge(byte[] json) {
    return JSON.parseObject(json, Priced.class).amount.compareTo(FORWARDED) >= 0;
  }

  public static Order order(byte[] json) {
    return JSON.parseObject(json, Order.class);
  }

  public static byte[] total(String merchant, long count, long cents) {
    try (var out = begin("merchant", merchant)) {
      name(out, "count").writeInt64(count);
      name(out, "total").writeDecimal(BigDecimal.valueOf(cents, 2));
      return end(out);
    }
  }

  public static byte[] count(String word, long count) {
    try (var out = begin("word", word)) {
      name(out, "count").writeInt64(count);
      return end(out);
    }
  }

  private static JSONWriter begin(String field, String value) {
    var out = JSONWriter.ofUTF8();
    out.startObject();
    name(out, field).writeString(value);
    return out;
  }

  private static JSONWriter name(JSONWriter out, String field) {
    out.writeName(field);
    out.writeColon();
    return out;
  }

  private static byte[] end(JSONWriter out) {
    out.endObject();
    return out.getBytes();
  }
}
