import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Sends each KEY:VALUE line of a file with the Java client's defaults, which Kafka's console producer does not keep.
 * It fails unless every record is acknowledged.
 *
 * <p>Arguments: the brokers, the topic and the file.
 */
public final class Lines {
  public static void main(String[] args) throws IOException {
    AtomicReference<Exception> failure = new AtomicReference<>();
    Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      for (String line : Files.readAllLines(Path.of(args[2]))) {
        String[] fields = line.split(":", 2);
        producer.send(new ProducerRecord<>(args[1], fields[0], fields[1]), (at, error) -> failure.compareAndSet(null, error));
      }
    }
    if (failure.get() != null) {
      throw new IOException("a record failed", failure.get());
    }
  }
}
