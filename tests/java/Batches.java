import java.io.IOException;
import java.nio.ByteBuffer;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.MemoryRecordsBuilder;
import org.apache.kafka.common.record.internal.RecordBatch;
import org.apache.kafka.common.utils.Utils;

/**
 * Builds record batches with the classes that the Java producer uses. For each producer id, epoch,
 * sequence, count and that many contents on the {@link Pipe}, it writes the batch's bytes.
 */
public final class Batches {
  public static void main(String[] args) throws IOException {
    while (Pipe.hasInput()) {
      long producerId = Pipe.IN.readLong();
      short epoch = Pipe.IN.readShort();
      int sequence = Pipe.IN.readInt();
      MemoryRecordsBuilder builder = MemoryRecords.builder(
          ByteBuffer.allocate(1024), RecordBatch.CURRENT_MAGIC_VALUE, Compression.NONE, TimestampType.CREATE_TIME, 0L);
      for (int left = Pipe.IN.readInt(); left > 0; left--) {
        builder.append(Pipe.readContent());
      }
      builder.setProducerState(producerId, epoch, sequence, false);
      Pipe.writeBytes(Utils.toArray(builder.build().buffer()));
    }
    Pipe.OUT.flush();
  }
}
