import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;

/** A batching worker on Java's consumer. tests/kafka/tests/consumer/rebalances.rs describes the program. */
public class Worker {
    public static void main(String[] args) throws IOException, InterruptedException {
        Properties properties = new Properties();
        properties.put("enable.auto.commit", "false");
        for (String property : List.of(args).subList(4, args.length)) {
            properties.put(property.split("=")[0], property.split("=")[1]);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (OutputStream store = new FileOutputStream(args[1], true)) {
            while (input.readLine() != null) {
                try (Consumer<String, String> consumer =
                        Clients.consumers(args[2], args[3]).createConsumer(null, null, null, properties)) {
                    consumer.subscribe(List.of(args[3]), new CommitOnRevocation(consumer));
                    while (!input.ready()) {
                        storeBatch(consumer, args[0], store);
                    }
                }
                input.readLine();
                System.out.println("left");
            }
        }
    }

    private static void storeBatch(Consumer<String, String> consumer, String name, OutputStream store)
            throws IOException, InterruptedException {
        StringBuilder rows = new StringBuilder();
        for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(100))) {
            rows.append(name + " " + record.partition() + " " + record.offset() + "\n");
        }
        if (!rows.isEmpty()) {
            Thread.sleep(200);
            store.write(rows.toString().getBytes(StandardCharsets.UTF_8));
            commit(consumer);
        }
    }

    private static void commit(Consumer<String, String> consumer) {
        try {
            consumer.commitSync();
        } catch (RebalanceInProgressException | CommitFailedException expected) {
            // The commit before a partition goes covers this batch too. The test sees any repeat.
        }
    }

    private record CommitOnRevocation(Consumer<String, String> consumer) implements ConsumerRebalanceListener {
        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            commit(consumer);
        }

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {}
    }
}
