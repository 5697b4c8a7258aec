# shellcheck shell=bash
# librdkafka and franz-go, for the programs in tests/clients.

# Debian's librdkafka is too old for the consumer group protocol. Confluent's Python package carries a current one.
need_librdkafka() {
  local version=2.16.2
  need python3
  python3 -m pip --version >/dev/null 2>&1 || locked apt apt_install python3-pip
  cached "confluent-kafka-$version" python3 -m pip install -q --only-binary :all: "confluent-kafka==$version" --target
  export BATCHLING_LIBRDKAFKA=$CACHE/confluent-kafka-$version
}

need_franz_go() {
  need go golang-go
  export BATCHLING_FRANZ_GO=$SCRATCH/franz-go-worker
  go build -C tests/clients/franz-go -buildvcs=false -o "$BATCHLING_FRANZ_GO"
}
