"""pending_offset.py BROKERS TOPIC OFFSET: sends an offset of partition 0 to a transaction, for the topic's namesake group.

It prints a line once the offset is pending, and commits the transaction at the next line of standard input.
"""

import sys

from confluent_kafka import Consumer, Producer, TopicPartition

brokers, topic, offset = sys.argv[1:]
group = Consumer({"bootstrap.servers": brokers, "group.id": topic}).consumer_group_metadata()
producer = Producer({"bootstrap.servers": brokers, "transactional.id": topic, "log_level": 3})
producer.init_transactions()
producer.begin_transaction()
producer.send_offsets_to_transaction([TopicPartition(topic, 0, int(offset))], group)
print("pending", flush=True)
sys.stdin.readline()
producer.commit_transaction()
