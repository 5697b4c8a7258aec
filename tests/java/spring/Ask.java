import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.requestreply.ReplyingKafkaTemplate;
import org.springframework.kafka.requestreply.RequestReplyFuture;
import org.springframework.kafka.support.TopicPartitionOffset;

/** Ask BROKERS REQUESTS REPLIES COUNT: sends all the requests at once, and prints each with its reply. */
public class Ask {
    public static void main(String[] args) throws Exception {
        ContainerProperties replies = new ContainerProperties(new TopicPartitionOffset(args[2], 1, 0L));
        ReplyingKafkaTemplate<String, String, String> template = new ReplyingKafkaTemplate<>(
                Clients.producers(args[0], Map.of()),
                new KafkaMessageListenerContainer<>(Clients.consumers(args[0], args[2]), replies));
        template.setDefaultReplyTimeout(Duration.ofMinutes(2));
        template.start();
        List<RequestReplyFuture<String, String, String>> pending = new ArrayList<>();
        for (int number = 0; number < Integer.parseInt(args[3]); number++) {
            pending.add(template.sendAndReceive(new ProducerRecord<>(args[1], "k" + number, "request " + number)));
        }
        for (int number = 0; number < pending.size(); number++) {
            System.out.println(number + " " + pending.get(number).get().key() + " " + pending.get(number).get().value());
        }
        System.exit(0);
    }
}
