import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.serialization.BooleanSerializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.DoubleSerializer;
import org.apache.kafka.common.serialization.FloatSerializer;
import org.apache.kafka.common.serialization.IntegerSerializer;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.common.serialization.ShortSerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** For each Java type and literal on the {@link Pipe}, writes what Kafka's serializer makes of that value. */
public final class Serializers {
  public static void main(String[] args) throws IOException {
    while (Pipe.hasInput()) {
      String type = new String(Pipe.readBytes(), StandardCharsets.UTF_8);
      Pipe.writeBytes(serialize(type, Pipe.readBytes()));
    }
    Pipe.OUT.flush();
  }

  private static byte[] serialize(String type, byte[] literal) {
    String text = new String(literal, StandardCharsets.UTF_8);
    return switch (type) {
      case "boolean" -> new BooleanSerializer().serialize("", Boolean.valueOf(text));
      case "short" -> new ShortSerializer().serialize("", Short.valueOf(text));
      case "int" -> new IntegerSerializer().serialize("", Integer.valueOf(text));
      case "long" -> new LongSerializer().serialize("", Long.valueOf(text));
      case "float" -> new FloatSerializer().serialize("", Float.valueOf(text));
      case "double" -> new DoubleSerializer().serialize("", Double.valueOf(text));
      case "String" -> new StringSerializer().serialize("", text);
      case "byte[]" -> new ByteArraySerializer().serialize("", literal);
      default -> throw new IllegalArgumentException("there is no serializer for " + type);
    };
  }
}
