import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.MemberDescription;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

/** Chores BROKERS: answers each line of its input with one line of what Kafka's own Admin client finds. */
public class Chores {
    public static void main(String[] args) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                System.out.println(switch (words[0]) {
                    case "topic" -> topic(admin, words[1], words[2]);
                    case "time" -> offsetAt(admin, words[1], Integer.parseInt(words[2]), Long.parseLong(words[3]));
                    case "group" -> group(admin, words[1]);
                    default -> throw new IllegalArgumentException(line);
                });
            }
        }
    }

    /** The topic's partitions, its replicas and one of its settings. */
    static String topic(Admin admin, String name, String setting) throws Exception {
        if (!admin.listTopics().names().get().contains(name)) {
            return "none";
        }
        TopicDescription topic = admin.describeTopics(List.of(name)).allTopicNames().get().get(name);
        ConfigResource resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
        String value = admin.describeConfigs(List.of(resource)).all().get().get(resource).get(setting).value();
        return topic.partitions().size() + " " + topic.partitions().get(0).replicas().size() + " " + value;
    }

    static String offsetAt(Admin admin, String topic, int index, long time) throws Exception {
        TopicPartition partition = new TopicPartition(topic, index);
        return "" + admin.listOffsets(Map.of(partition, OffsetSpec.forTimestamp(time))).partitionResult(partition).get().offset();
    }

    /** The group's protocol and state, and then its members, their partitions and its offsets, sorted. */
    static String group(Admin admin, String name) throws Exception {
        ConsumerGroupDescription group = admin.describeConsumerGroups(List.of(name)).all().get().get(name);
        TreeSet<String> facts = new TreeSet<>();
        for (MemberDescription member : group.members()) {
            facts.add(String.join(",", member.consumerId(), member.groupInstanceId().orElse("-"), member.clientId(), member.host()));
            member.assignment().topicPartitions().forEach(partition -> facts.add(partition + ">" + member.consumerId()));
        }
        admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
                .forEach((partition, committed) -> facts.add(partition + "@" + committed.offset()));
        return group.type().toString().toLowerCase() + " " + group.groupState() + " " + String.join(" ", facts);
    }
}
