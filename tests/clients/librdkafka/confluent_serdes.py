"""confluent_serdes.py BROKERS REGISTRY TOPIC ACTION [ARGUMENT]..: Confluent's serializers, as the other party.

write avro|json             registers the schemas below, and writes their samples
check avro|json             fails unless the topic holds those samples
write-protobuf FILE NAME..  writes an empty message of each type
register-protobuf FILE      prints the id that the registry gives the file
read-protobuf FILE NAME N   prints the first N messages
"""

import datetime
import decimal
import functools
import importlib
import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, url, topic, action, *arguments = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
KEY, VALUE = (SerializationContext(topic, field) for field in (MessageField.KEY, MessageField.VALUE))


def record(name: str, **fields: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": it} for key, it in fields.items()]}


DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}

# For each kind: the key's schema, the name and the schema of a reference, and the value's schema.
SCHEMAS: dict[str, tuple[Any, str, Any, Any]] = {
    "avro": (
        record("Key", id="long"),
        "geo.Place",
        record("geo.Place", city="string", side={"type": "enum", "name": "Side", "symbols": ["IN", "OUT"]}),
        record(
            "lab.Reading",
            on="boolean",
            small="float",
            large="double",
            raw="bytes",
            mac={"type": "fixed", "name": "Mac", "size": 2},
            counts={"type": "array", "items": "int"},
            tags={"type": "map", "values": ["null", "string", "long"]},
            place=["null", "geo.Place"],
            at={"type": "long", "logicalType": "timestamp-millis"},
            price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
            id={"type": "string", "logicalType": "uuid"},
        ),
    ),
    "json": (
        {**DRAFT, "title": "Key", "type": "integer"},
        "place.json",
        {**DRAFT, "title": "Place", "type": "object", "required": ["city"]},
        {**DRAFT, "title": "Reading", "type": "object", "properties": {"place": {"$ref": "place.json"}}},
    ),
}

READING: dict[str, Any] = {
    "on": True,
    "small": 1.5,
    "large": 0.1,
    "raw": b"\x00\xff",
    "mac": b"ab",
    "counts": [-1, 2**31 - 1],
    "tags": {"a": None, "b": "é\n", "c": -(2**63)},
    "place": {"city": "Oslo", "side": "OUT"},
    "at": datetime.datetime.fromtimestamp(1_700_000_000, datetime.timezone.utc),
    "price": decimal.Decimal("0.65"),
    "id": uuid.UUID(int=7),
}

SAMPLES: dict[str, list[tuple[Any, Any]]] = {
    "avro": [({"id": 1}, READING), (None, {**READING, "counts": [], "tags": {}, "place": None}), ({"id": 2}, None)],
    "json": [(1, {"place": {"city": "Oslo"}, "n": 2**63 - 1}), (None, {}), (2, None)],
}


def send(records: list[tuple[bytes | None, bytes | None]]) -> None:
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "log_level": 3})
    for key, value in records:
        producer.produce(topic, key=key, value=value)
    assert producer.flush(120) == 0


def receive(count: int) -> list[Message]:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topic, "enable.auto.commit": False, "log_level": 3})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    messages = consumer.consume(count, timeout=120)
    assert len(messages) == count and not any(message.error() for message in messages)
    return messages


def serdes(kind: str) -> tuple[Any, Any]:
    if kind == "avro":
        from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer

        return AvroSerializer, AvroDeserializer
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer

    return JSONSerializer, JSONDeserializer


def write(kind: str) -> None:
    key, name, used, value = SCHEMAS[kind]
    registry.register_schema(f"{topic}-used", Schema(json.dumps(used), kind.upper()))
    references = [SchemaReference(name, f"{topic}-used", 1)]
    schemas = Schema(json.dumps(key), kind.upper()), Schema(json.dumps(value), kind.upper(), references)
    keys, values = (serdes(kind)[0](schema_str=schema, schema_registry_client=registry) for schema in schemas)
    send([(keys(key, KEY), values(value, VALUE)) for key, value in SAMPLES[kind]])


def check(kind: str) -> None:
    read = serdes(kind)[1](schema_str=None, schema_registry_client=registry)
    found = [(read(it.key(), KEY), read(it.value(), VALUE)) for it in receive(len(SAMPLES[kind]))]
    assert found == SAMPLES[kind], found


def message_type(file: str, name: str) -> Any:
    path = Path(file)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", f"-I{path.parent}", f"--python_out={folder}", path.name], check=True)
        sys.path.append(folder)
        return functools.reduce(getattr, name.split("."), importlib.import_module(f"{path.stem}_pb2"))


def write_protobuf(file: str, *names: str) -> None:
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    types = [message_type(file, name) for name in names]
    send([(None, ProtobufSerializer(it, registry)(it(), VALUE)) for it in types])


def register_protobuf(file: str) -> None:
    print(registry.register_schema(f"{topic}-value", Schema(Path(file).read_text(), "PROTOBUF")))


def read_protobuf(file: str, name: str, count: str) -> None:
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
    from google.protobuf.text_format import MessageToString

    read = ProtobufDeserializer(message_type(file, name))
    for message in receive(int(count)):
        print(MessageToString(read(message.value(), VALUE), as_one_line=True))


globals()[action.replace("-", "_")](*arguments)
