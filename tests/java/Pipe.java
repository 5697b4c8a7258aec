import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.internal.SimpleRecord;

/**
 * Standard input and output, in the format of tests/kafka/src/pipe.rs. Integers are big-endian, and
 * bytes follow their length, which is -1 for null.
 */
final class Pipe {
  static final DataInputStream IN = new DataInputStream(new BufferedInputStream(System.in));
  static final DataOutputStream OUT =
      new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16));

  static boolean hasInput() throws IOException {
    IN.mark(1);
    boolean hasInput = IN.read() >= 0;
    IN.reset();
    return hasInput;
  }

  static byte[] readBytes() throws IOException {
    int length = IN.readInt();
    return length < 0 ? null : IN.readNBytes(length);
  }

  static void writeBytes(byte[] bytes) throws IOException {
    OUT.writeInt(bytes == null ? -1 : bytes.length);
    if (bytes != null) {
      OUT.write(bytes);
    }
  }

  static SimpleRecord readContent() throws IOException {
    long timestamp = IN.readLong();
    byte[] key = readBytes();
    byte[] value = readBytes();
    Header[] headers = new Header[IN.readInt()];
    for (int i = 0; i < headers.length; i++) {
      headers[i] = new RecordHeader(new String(readBytes(), StandardCharsets.UTF_8), readBytes());
    }
    return new SimpleRecord(timestamp, key, value, headers);
  }

  static void writeContent(long timestamp, byte[] key, byte[] value, Header[] headers) throws IOException {
    OUT.writeLong(timestamp);
    writeBytes(key);
    writeBytes(value);
    OUT.writeInt(headers.length);
    for (Header header : headers) {
      writeBytes(header.key().getBytes(StandardCharsets.UTF_8));
      writeBytes(header.value());
    }
  }
}
