import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Write BROKERS TOPIC COUNT: with each codec, writes COUNT values in an aborted transaction and in a committed one. */
public class Write {
    public static void main(String[] args) {
        for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "transactional.id", args[1] + codec,
                    "compression.type", codec, "batch.size", 1 << 18, "linger.ms", 1000);
            try (KafkaProducer<String, String> producer =
                    new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                producer.initTransactions();
                write(producer, args, "aborted " + codec);
                producer.abortTransaction();
                write(producer, args, codec);
                producer.commitTransaction();
            }
        }
    }

    private static void write(KafkaProducer<String, String> producer, String[] args, String prefix) {
        producer.beginTransaction();
        for (int number = 0; number < Integer.parseInt(args[2]); number++) {
            producer.send(new ProducerRecord<>(args[1], prefix + " " + number));
        }
        producer.flush();
    }
}
