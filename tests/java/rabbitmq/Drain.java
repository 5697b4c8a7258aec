import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.LongString;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;

/** Drain PORT QUEUE: empties a queue with RabbitMQ's Java client. Writes each message's properties as text, then its body. */
public final class Drain {
    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost("127.0.0.1");
        factory.setPort(Integer.parseInt(arguments[0]));
        try (Connection connection = factory.newConnection();
                DataOutputStream out = new DataOutputStream(new BufferedOutputStream(System.out, 1 << 16))) {
            Channel channel = connection.createChannel();
            CountDownLatch left = new CountDownLatch(channel.queueDeclarePassive(arguments[1]).getMessageCount());
            channel.basicConsume(arguments[1], true, (tag, delivery) -> {
                write(out, describe(delivery.getProperties()).getBytes(StandardCharsets.UTF_8));
                write(out, delivery.getBody());
                left.countDown();
            }, tag -> System.exit(1));
            left.await();
        }
    }

    static void write(DataOutputStream out, byte[] bytes) throws IOException {
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    private static String describe(AMQP.BasicProperties it) {
        Map<String, String> headers = new TreeMap<>();
        if (it.getHeaders() != null) {
            it.getHeaders().forEach((name, value) -> headers.put(name, describeValue(value)));
        }
        Long seconds = it.getTimestamp() == null ? null : it.getTimestamp().getTime() / 1000;
        return Arrays.<Object>asList(it.getContentType(), it.getContentEncoding(), headers, it.getDeliveryMode(),
                it.getPriority(), it.getCorrelationId(), it.getReplyTo(), it.getExpiration(), it.getMessageId(), seconds,
                it.getType(), it.getUserId(), it.getAppId()).toString();
    }

    private static String describeValue(Object value) {
        if (value instanceof byte[] bytes) {
            return "bytes " + Arrays.toString(bytes);
        } else if (value instanceof Date date) {
            return "Date " + date.getTime() / 1000;
        } else if (value instanceof LongString || value instanceof List) {
            return value.toString();
        }
        return value.getClass().getSimpleName() + " " + value;
    }
}
