import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.kafka.KafkaException;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.util.backoff.FixedBackOff;

/**
 * Listen BROKERS TOPIC GROUP RECORDS SECONDS defaults|tuned: dead-letters each value that begins with "bad", until it
 * has seen RECORDS or has run for SECONDS. Prints the seconds from its first record to the end of its last commit.
 */
public class Listen {
    public static void main(String[] args) throws InterruptedException {
        boolean isTuned = args[5].equals("tuned");
        AtomicLong began = new AtomicLong();
        CountDownLatch first = new CountDownLatch(1);
        CountDownLatch all = new CountDownLatch(Integer.parseInt(args[3]));
        MessageListener<String, String> listener = record -> {
            if (first.getCount() > 0) {
                began.set(System.nanoTime());
                first.countDown();
            }
            all.countDown();
            if (record.value().startsWith("bad")) {
                throw new IllegalStateException("it is bad");
            }
        };
        ContainerProperties properties = new ContainerProperties(args[1]);
        properties.setMessageListener(listener);
        ConcurrentMessageListenerContainer<String, String> container =
                new ConcurrentMessageListenerContainer<>(Clients.consumers(args[0], args[2]), properties);

        // The recoverer waits for each dead letter, so lingering only slows it.
        Map<String, Object> settings = isTuned ? Map.of("linger.ms", 0) : Map.of();
        DeadLetterPublishingRecoverer recoverer =
                new DeadLetterPublishingRecoverer(new KafkaTemplate<>(Clients.producers(args[0], settings)));
        DefaultErrorHandler handler = new DefaultErrorHandler(recoverer, new FixedBackOff(0, 0));
        handler.setLogLevel(KafkaException.Level.DEBUG);
        if (isTuned) {
            handler.setSeekAfterError(false);
            // Each partition gets a consumer of its own, so no fetch waits for the idle ones.
            container.setConcurrency(3);
        }
        container.setCommonErrorHandler(handler);

        container.start();
        if (!first.await(1, TimeUnit.MINUTES)) {
            System.exit(1);
        }
        all.await(Long.parseLong(args[4]), TimeUnit.SECONDS);
        container.stop();
        System.out.println((System.nanoTime() - began.get()) / 1e9);
        System.exit(0);
    }
}
