import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;

/** Clients for text, on Kafka's default settings but for starting at the oldest record. */
final class Clients {
    private Clients() {}

    static DefaultKafkaProducerFactory<String, String> producers(String brokers, Map<String, Object> settings) {
        Map<String, Object> all = new HashMap<>(settings);
        all.put("bootstrap.servers", brokers);
        return new DefaultKafkaProducerFactory<>(all, new StringSerializer(), new StringSerializer());
    }

    static DefaultKafkaConsumerFactory<String, String> consumers(String brokers, String group) {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", brokers, "group.id", group, "auto.offset.reset", "earliest");
        return new DefaultKafkaConsumerFactory<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    /** The test closes standard input to end a program, and so does its death. */
    static void awaitEndOfInput() throws IOException {
        System.in.readAllBytes();
    }
}
