# shellcheck shell=bash
# A schema registry, and Confluent's serializers.

# Adds the serializers' dependencies to Confluent's Python package.
need_serializers() {
  local package
  need_librdkafka
  package=${BATCHLING_LIBRDKAFKA##*/}
  cached "$package-serializers" python3 -m pip install -q --only-binary :all: \
    "confluent-kafka[avro,json,protobuf]==${package##*-}" --target
  export BATCHLING_SERIALIZERS=$CACHE/$package-serializers
}

unpack_apicurio() {
  copy_jars tests/java/apicurio/pom.xml "$1"
  tar -xzf "$1"/*.tar.gz -C "$1"
  rm "$1"/*.tar.gz
}

# Starts Apicurio on a free port of loopback, and exports the URL of its Confluent API as BATCHLING_APICURIO.
start_apicurio() {
  local folder log=$SCRATCH/apicurio.log address
  need java default-jdk-headless
  folder=apicurio-$(fingerprint tests/java/apicurio/pom.xml)
  cached "$folder" unpack_apicurio
  background env -C "$SCRATCH" java -Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
    -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port=0 -jar "$CACHE/$folder"/*-runner.jar >"$log" 2>&1
  until address=$(grep -oPm1 'Listening on: \Khttp://127\.0\.0\.1:\d+' "$log"); do
    is_running $! || { cat "$log" >&2; return 1; }
    sleep 0.2
  done
  export BATCHLING_APICURIO=$address/apis/ccompat/v6
}
