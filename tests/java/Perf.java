import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** The benchmark's job, done with the Java client. tests/bench/workload describes the job and the report. */
public final class Perf {
  private static final ObjectMapper JSON = new ObjectMapper()
      .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
      .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  record Job(
      String broker, String caFile, String[] topics, int partitions, String corpus, int valueBytes, int values,
      int keys, List<List<String>> headers, String style, int threads, int window, long pauseMs, boolean defaults,
      int batchBytes, long memoryBytes, int lingerMs, String codec, Integer level, long records, double seconds,
      double warmUpSeconds, long stride) {}

  record Event(long time, String device, String metric, double value, boolean ok) {}

  /** The process's time moves in steps of 10 ms. That of Java's threads is exact, but leaves out the JVM's own. */
  record Cpu(long processNs, long threadsNs) {
    static Cpu now() {
      ThreadMXBean threads = ManagementFactory.getThreadMXBean();
      return new Cpu(
          ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime(),
          Arrays.stream(threads.getAllThreadIds()).map(threads::getThreadCpuTime).sum());
    }

    long since(Cpu before) {
      return Math.max(processNs - before.processNs, threadsNs - before.threadsNs);
    }
  }

  private final Job job;
  private final byte[][] keys;
  private final byte[][] values;
  private final List<Event> events;
  private final List<Header> headers;
  private final List<Double> latenciesUs = new ArrayList<>();
  private final ExecutorService senders;
  private KafkaProducer<byte[], byte[]> producer;

  private Perf(Job job, byte[] corpus) throws IOException {
    this.job = job;
    senders = Executors.newFixedThreadPool(job.threads, Perf::daemon);
    int size = job.valueBytes;
    keys = job.keys == 0 ? new byte[1][] : IntStream.range(0, job.keys)
        .mapToObj(key -> bytes(String.format(Locale.ROOT, "%010d", key)))
        .toArray(byte[][]::new);
    values = IntStream.range(0, Math.min(job.values, corpus.length / size))
        .mapToObj(at -> Arrays.copyOfRange(corpus, at * size, (at + 1) * size))
        .toArray(byte[][]::new);
    events = job.style.equals("typed") ? JSON.readerFor(Event.class).<Event>readValues(corpus).readAll() : null;
    headers = job.headers.isEmpty() ? null : job.headers.stream()
        .<Header>map(header -> new RecordHeader(header.get(0), bytes(header.get(1))))
        .toList();
  }

  private static Thread daemon(Runnable work) {
    Thread thread = new Thread(work);
    thread.setDaemon(true);
    return thread;
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  public static void main(String[] args) throws Exception {
    Job job = JSON.readValue(args[0], Job.class);
    Perf perf = new Perf(job, Files.readAllBytes(Path.of(job.corpus)));
    System.out.println(JSON.writeValueAsString(perf.measure()));
  }

  private void connect() {
    Map<String, Object> config = new HashMap<>(
        Map.of("bootstrap.servers", job.broker, "enable.idempotence", true, "enable.metrics.push", false));
    if (!job.defaults) {
      config.putAll(Map.of(
          "batch.size", job.batchBytes, "buffer.memory", job.memoryBytes, "linger.ms", job.lingerMs,
          "compression.type", job.codec, "max.request.size", 8 << 20));
    }
    if (job.level != null) {
      config.put("compression." + job.codec + ".level", job.level);
    }
    if (job.caFile != null) {
      config.putAll(
          Map.of("security.protocol", "SSL", "ssl.truststore.type", "PEM", "ssl.truststore.location", job.caFile));
    }
    if (isTransactional()) {
      config.put("transactional.id", job.topics[0]);
    }
    producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    if (isTransactional()) {
      producer.initTransactions();
    }
  }

  private boolean isTransactional() {
    return job.style.equals("transactions");
  }

  private static void settle(RecordMetadata metadata, Exception error) {
    if (error != null) {
      System.err.println("a record failed: " + error);
      Runtime.getRuntime().halt(1);
    }
  }

  private Future<RecordMetadata> send(int index) throws IOException {
    int at = index % values.length;
    byte[] value = events == null ? values[at] : JSON.writeValueAsBytes(events.get(at));
    String topic = job.topics[index % job.topics.length];
    return producer.send(new ProducerRecord<>(topic, null, keys[index % keys.length], value, headers), Perf::settle);
  }

  private int sendShare(long limit, long deadline, long pauseMs) throws Exception {
    boolean isAwaiting = job.style.equals("awaiting");
    boolean isOneAtATime = job.style.equals("one-at-a-time");
    ArrayDeque<Future<RecordMetadata>> window = new ArrayDeque<>();
    int count = 0;
    while (count < limit && (count == 0 || System.nanoTime() < deadline)) {
      if (isTransactional()) {
        producer.beginTransaction();
      }
      for (long end = Math.min(limit, count + job.stride); count < end; count++) {
        if (isOneAtATime) {
          roundTrip(count, pauseMs);
        } else if (isAwaiting) {
          if (window.size() == job.window) {
            window.remove().get();
          }
          window.add(send(count));
        } else {
          send(count);
        }
      }
      if (isTransactional()) {
        producer.commitTransaction();
      }
    }
    return count;
  }

  private void roundTrip(int index, long pauseMs) throws Exception {
    if (pauseMs > 0) {
      Thread.sleep(pauseMs);
    }
    long sent = System.nanoTime();
    send(index).get();
    latenciesUs.add((System.nanoTime() - sent) / 1e3);
  }

  private long pass(double seconds, long pauseMs) throws Exception {
    long deadline = System.nanoTime() + (long) (seconds * 1e9);
    latenciesUs.clear();
    List<Callable<Integer>> shares = IntStream.range(0, job.threads)
        .<Callable<Integer>>mapToObj(thread -> () -> sendShare((job.records + thread) / job.threads, deadline, pauseMs))
        .toList();
    long records = 0;
    for (Future<Integer> share : senders.invokeAll(shares)) {
      records += share.get();
    }
    producer.flush();
    return records;
  }

  /** Reads every partition from its start, with no group, and without copying. CRCs are checked by default. */
  private long consume() {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", job.broker, "enable.metrics.push", false, "auto.offset.reset", "earliest",
        "max.poll.records", 10_000, "receive.buffer.bytes", -1);
    long records = 0;
    try (var consumer = new KafkaConsumer<>(config, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
      consumer.assign(IntStream.range(0, job.partitions).mapToObj(at -> new TopicPartition(job.topics[0], at)).toList());
      while (records < job.records) {
        for (ConsumerRecord<ByteBuffer, ByteBuffer> record : consumer.poll(Duration.ofSeconds(1))) {
          records += record.key().hasRemaining() && record.value().hasRemaining() ? 1 : 0;
        }
      }
    }
    return records;
  }

  private Map<String, Object> measure() throws Exception {
    Map<String, Object> report = new HashMap<>();
    Cpu before = Cpu.now();
    long started = System.nanoTime();
    boolean isConsuming = job.style.equals("consume");
    if (!isConsuming) {
      connect();
    }
    if (job.warmUpSeconds > 0) {
      if (isConsuming) {
        do {
          consume();
        } while (System.nanoTime() - started < job.warmUpSeconds * 1e9);
      } else {
        report.put("warm_up_records", pass(job.warmUpSeconds, 0));
      }
      before = Cpu.now();
      started = System.nanoTime();
    }
    long records = isConsuming ? consume() : pass(job.seconds, job.pauseMs);
    report.put("records_per_second", records * 1e9 / (System.nanoTime() - started));
    report.put("cpu_ns_per_record", (double) Cpu.now().since(before) / records);
    report.put("records", records);
    report.put("peak_rss_bytes", peakResidentBytes() - Files.size(Path.of(job.corpus)));
    if (!latenciesUs.isEmpty()) {
      Collections.sort(latenciesUs);
      report.put("latency_us", Map.of("p50", percentile(50), "p99", percentile(99)));
    }
    return report;
  }

  private double percentile(int rank) {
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
