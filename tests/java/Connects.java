import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.errors.AuthenticationException;

/** Prints, for each property file that is named, whether the Java client connects with it or refuses the broker. */
public final class Connects {
  public static void main(String[] files) throws IOException, InterruptedException, ExecutionException {
    for (String file : files) {
      Properties properties = new Properties();
      try (var reader = Files.newBufferedReader(Path.of(file))) {
        properties.load(reader);
      }
      try (Admin admin = Admin.create(properties)) {
        admin.describeCluster().clusterId().get();
        System.out.println(true);
      } catch (ExecutionException failure) {
        if (!(failure.getCause() instanceof AuthenticationException)) {
          throw failure;
        }
        System.out.println(false);
      }
    }
  }
}
