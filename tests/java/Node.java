import java.io.IOException;
import java.io.OutputStream;
import java.util.stream.Stream;
import kafka.Kafka;
import kafka.tools.StorageTool;

/**
 * Formats a Kafka node's storage and runs the node, in one JVM. It ends when standard input does,
 * so it cannot outlive the test that started it.
 *
 * <p>Arguments: the properties file, then any further arguments of {@code kafka-storage format}.
 */
public final class Node {
  public static void main(String[] args) {
    Thread watcher = new Thread(Node::haltAtEndOfInput);
    watcher.setDaemon(true);
    watcher.start();

    Stream<String> format = Stream.of("format", "--ignore-formatted", "--config");
    int status = StorageTool.execute(Stream.concat(format, Stream.of(args)).toArray(String[]::new), System.out);
    if (status != 0) {
      System.exit(status);
    }
    Kafka.main(new String[] {args[0]});
  }

  private static void haltAtEndOfInput() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }
}
