import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import org.apache.kafka.clients.consumer.Consumer;

/**
 * Member BROKERS TOPIC GROUP: a Java consumer that prints each value. Each line of standard input has it join the
 * group, or leave it.
 */
public class Member {
    private static volatile boolean wanted;

    public static void main(String[] args) throws IOException, InterruptedException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        while (input.readLine() != null) {
            wanted = true;
            Thread member = new Thread(() -> read(args[0], args[1], args[2]));
            member.start();
            input.readLine();
            wanted = false;
            member.join();
        }
    }

    private static void read(String brokers, String topic, String group) {
        try (Consumer<String, String> consumer = Clients.consumers(brokers, group).createConsumer()) {
            consumer.subscribe(List.of(topic));
            while (wanted) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> System.out.println(record.value()));
            }
        }
    }
}
