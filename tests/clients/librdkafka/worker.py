"""A batching worker on librdkafka. tests/kafka/tests/consumer/rebalances.rs describes the program."""

import contextlib
import sys
import threading
import time

from confluent_kafka import Consumer, KafkaException

name, store_path, brokers, topic, *properties = sys.argv[1:]
store = open(store_path, "ab", buffering=0)


def work(is_leaving):
    settings = {"bootstrap.servers": brokers, "group.id": topic, "auto.offset.reset": "earliest"}
    settings.update({"enable.auto.commit": False, "log_level": 3}, **dict(it.split("=") for it in properties))
    consumer, batch = Consumer(settings), []

    def store_and_commit(*_):
        time.sleep(0.2)
        store.write("".join(f"{name} {it.partition()} {it.offset()}\n" for it in batch).encode())
        batch.clear()
        # A commit fails during a rebalance. The one before a partition goes then covers this batch too.
        with contextlib.suppress(KafkaException):
            consumer.commit(asynchronous=False)

    consumer.subscribe([topic], on_revoke=store_and_commit, on_lost=lambda *_: batch.clear())
    while not is_leaving.is_set():
        deadline = time.monotonic() + 0.3
        while (left := deadline - time.monotonic()) > 0:
            record = consumer.poll(left)
            if record is not None and not record.error():
                batch.append(record)
        store_and_commit()
    consumer.close()


while sys.stdin.readline():
    is_leaving = threading.Event()
    worker = threading.Thread(target=work, args=[is_leaving], daemon=True)
    worker.start()
    sys.stdin.readline()
    is_leaving.set()
    worker.join()
    print("left", flush=True)
