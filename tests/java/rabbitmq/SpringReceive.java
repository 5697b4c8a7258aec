import java.io.DataOutputStream;
import java.nio.charset.StandardCharsets;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;

/** SpringReceive PORT QUEUE: empties a queue with a default RabbitTemplate. Writes each object's class, then its value. */
public final class SpringReceive {
    public static void main(String[] arguments) throws Exception {
        CachingConnectionFactory factory = new CachingConnectionFactory("127.0.0.1", Integer.parseInt(arguments[0]));
        RabbitTemplate template = new RabbitTemplate(factory);
        try (DataOutputStream out = new DataOutputStream(System.out)) {
            for (Object received; (received = template.receiveAndConvert(arguments[1])) != null; ) {
                Drain.write(out, received.getClass().getSimpleName().getBytes(StandardCharsets.UTF_8));
                Drain.write(out, received instanceof byte[] bytes ? bytes : received.toString().getBytes(StandardCharsets.UTF_8));
            }
        } finally {
            factory.destroy();
        }
    }
}
