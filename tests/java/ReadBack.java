import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Writes all that a topic holds to the {@link Pipe}, checking each batch's CRC: for each record its
 * partition, offset and content. Arguments: the brokers, the topic and the isolation level.
 */
public final class ReadBack {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  public static void main(String[] args) throws IOException {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", args[0],
        "check.crcs", true,
        "isolation.level", args[2],
        "allow.auto.create.topics", false,
        "auto.offset.reset", "none",
        "enable.metrics.push", false,
        "fetch.max.wait.ms", 50,
        "max.poll.records", 10_000);
    try (KafkaConsumer<byte[], byte[]> consumer =
        new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      List<TopicPartition> partitions = consumer.partitionsFor(args[1]).stream()
          .map(info -> new TopicPartition(info.topic(), info.partition()))
          .toList();
      if (partitions.isEmpty()) {
        throw new IOException("there is no topic named " + args[1]);
      }
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      copyUpTo(consumer.endOffsets(partitions), consumer);
    }
    Pipe.OUT.flush();
  }

  private static void copyUpTo(Map<TopicPartition, Long> ends, KafkaConsumer<byte[], byte[]> consumer)
      throws IOException {
    while (ends.entrySet().stream().anyMatch(end -> consumer.position(end.getKey()) < end.getValue())) {
      ConsumerRecords<byte[], byte[]> records = consumer.poll(PATIENCE);
      if (records.isEmpty() && records.nextOffsets().isEmpty()) {
        throw new IOException("no record came for " + PATIENCE + " before the end offsets " + ends);
      }
      for (ConsumerRecord<byte[], byte[]> record : records) {
        Pipe.OUT.writeInt(record.partition());
        Pipe.OUT.writeLong(record.offset());
        Pipe.writeContent(record.timestamp(), record.key(), record.value(), record.headers().toArray());
      }
    }
  }
}
