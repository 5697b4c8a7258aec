import java.io.IOException;
import java.util.Map;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.util.backoff.FixedBackOff;

/** Recover BROKERS TOPIC GROUP: has Spring's own recoverer dead-letter each value that begins with "bad". */
public class Recover {
    public static void main(String[] args) throws IOException {
        ContainerProperties properties = new ContainerProperties(args[1]);
        MessageListener<String, String> listener = record -> {
            if (record.value().startsWith("bad")) {
                throw new IllegalStateException("it is bad");
            }
        };
        properties.setMessageListener(listener);
        KafkaMessageListenerContainer<String, String> container =
                new KafkaMessageListenerContainer<>(Clients.consumers(args[0], args[2]), properties);
        DeadLetterPublishingRecoverer recoverer =
                new DeadLetterPublishingRecoverer(new KafkaTemplate<>(Clients.producers(args[0], Map.of())));
        container.setCommonErrorHandler(new DefaultErrorHandler(recoverer, new FixedBackOff(0, 0)));
        container.start();
        Clients.awaitEndOfInput();
        System.exit(0);
    }
}
