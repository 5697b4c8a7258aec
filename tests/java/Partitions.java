import java.io.IOException;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

/** For each partition count and key on the {@link Pipe}, writes the Java producer's partition. */
public final class Partitions {
  public static void main(String[] args) throws IOException {
    while (Pipe.hasInput()) {
      int count = Pipe.IN.readInt();
      Pipe.OUT.writeInt(BuiltInPartitioner.partitionForKey(Pipe.readBytes(), count));
    }
    Pipe.OUT.flush();
  }
}
