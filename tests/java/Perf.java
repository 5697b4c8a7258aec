import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * {@code batchling perf}, done with the Java client: the same flags and the same line of JSON. It
 * sends the records twice and counts only the second time, when the JVM has compiled the client.
 */
public final class Perf implements Callback {
  private static final int SAMPLE_EVERY = 1024;

  private final KafkaProducer<byte[], byte[]> producer;
  private final String topic;
  private final long records;
  private final int threads;
  private final byte[][] keys;
  private final byte[] value;
  // Only the client's one I/O thread runs callbacks, and `flush` waits for them.
  private final List<Long> latenciesUs = new ArrayList<>();
  private long acknowledged;

  private Perf(Map<String, String> flags, Map<String, Object> config) {
    config.put("bootstrap.servers", flags.get("-b"));
    producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    topic = flags.get("-t");
    records = Long.parseLong(flags.get("--records"));
    threads = Integer.parseInt(flags.getOrDefault("--threads", "1"));
    keys = IntStream.range(0, Integer.parseInt(flags.getOrDefault("--keys", "0")))
        .mapToObj(key -> String.format(Locale.ROOT, "%010d", key).getBytes(StandardCharsets.US_ASCII))
        .toArray(byte[][]::new);
    value = new byte[Integer.parseInt(flags.get("--size"))];
    for (int at = 0; at < value.length; at++) {
      value[at] = (byte) ('a' + at % 26);
    }
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Map<String, String> flags = new HashMap<>();
    Map<String, Object> config = new HashMap<>(Map.of("enable.idempotence", true, "enable.metrics.push", false));
    for (int i = 0; i < args.length; i++) {
      if (args[i].equals("-X")) {
        String[] property = args[++i].split("=", 2);
        config.put(property[0], property[1]);
      } else if (!args[i].equals("--json")) {
        flags.put(args[i], args[++i]);
      }
    }
    Perf perf = new Perf(flags, config);
    perf.measure();
    System.out.println(perf.measure());
    perf.producer.close();
  }

  @Override
  public void onCompletion(RecordMetadata metadata, Exception error) {
    if (error != null) {
      System.err.println("a record failed: " + error);
      Runtime.getRuntime().halt(1);
    }
    acknowledged++;
  }

  private void send(long count) {
    for (long index = 0; index < count; index++) {
      byte[] key = keys.length == 0 ? null : keys[(int) (index % keys.length)];
      producer.send(new ProducerRecord<>(topic, key, value), index % SAMPLE_EVERY == 0 ? timed() : this);
    }
  }

  private Callback timed() {
    long sent = System.nanoTime();
    return (metadata, error) -> {
      latenciesUs.add((System.nanoTime() - sent) / 1000);
      onCompletion(metadata, error);
    };
  }

  private String measure() throws IOException, InterruptedException {
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    acknowledged = 0;
    latenciesUs.clear();
    long cpuBefore = system.getProcessCpuTime();
    long started = System.nanoTime();
    List<Thread> senders = IntStream.range(0, threads)
        .mapToObj(thread -> new Thread(() -> send((records + thread) / threads)))
        .toList();
    senders.forEach(Thread::start);
    for (Thread sender : senders) {
      sender.join();
    }
    producer.flush();
    double seconds = (System.nanoTime() - started) / 1e9;
    double cpuNs = system.getProcessCpuTime() - cpuBefore;

    Collections.sort(latenciesUs);
    return String.format(
        Locale.ROOT,
        "{\"records\":%d,\"seconds\":%.3f,\"records_per_second\":%.0f,\"cpu_ns_per_record\":%.1f,"
            + "\"peak_rss_bytes\":%d,\"latency_us\":{\"p50\":%d,\"p99\":%d,\"max\":%d}}",
        acknowledged, seconds, acknowledged / seconds, cpuNs / acknowledged,
        peakResidentBytes(), percentile(50), percentile(99), percentile(100));
  }

  private long percentile(int rank) {
    return latenciesUs.get((latenciesUs.size() - 1) * rank / 100);
  }

  private static long peakResidentBytes() throws IOException {
    String peak = Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith("VmHWM:"))
        .findFirst()
        .orElseThrow();
    return Long.parseLong(peak.replaceAll("\\D", "")) * 1024;
  }
}
