import java.io.IOException;
import java.util.Locale;
import java.util.Map;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.messaging.handler.annotation.SendTo;

/** Service BROKERS TOPIC: answers each request in capitals. */
@Configuration
@EnableKafka
public class Service {
    public static void main(String[] args) throws IOException {
        System.setProperty("brokers", args[0]);
        System.setProperty("topic", args[1]);
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext(Service.class);
        Clients.awaitEndOfInput();
        context.close();
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory(
            @Value("${brokers}") String brokers, @Value("${topic}") String topic) {
        ConcurrentKafkaListenerContainerFactory<String, String> factory = new ConcurrentKafkaListenerContainerFactory<>();
        factory.setConsumerFactory(Clients.consumers(brokers, topic));
        factory.setReplyTemplate(new KafkaTemplate<>(Clients.producers(brokers, Map.of())));
        return factory;
    }

    @KafkaListener(topics = "${topic}")
    @SendTo
    public String shout(String request) {
        return request.toUpperCase(Locale.ROOT);
    }
}
