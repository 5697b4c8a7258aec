# shellcheck shell=bash
# Apache Kafka and its clients, for the harness in tests/kafka.

# copy_jars POM FOLDER
copy_jars() {
  need mvn maven
  echo "Downloading the jars of $1"
  mvn -q -B -f "$1" dependency:copy-dependencies -DoutputDirectory="$2"
}

# Installs Kafka and kcat, compiles tests/java, and tells the harness where they are.
need_kafka() {
  local jars classes
  need javac default-jdk-headless
  need kcat
  need pgrep procps
  jars=kafka-jars-$(fingerprint tests/java/pom.xml)
  classes=java-classes-$(fingerprint tests/java/pom.xml tests/java/*.java)
  cached "$jars" copy_jars tests/java/pom.xml
  cached "$classes" javac -proc:none -Xlint:all,-path,-classfile -Werror -cp "$CACHE/$jars/*" tests/java/*.java -d
  export BATCHLING_CLASSPATH="$CACHE/$classes:$CACHE/$jars/*"
}

# old_kafka VERSION SCALA ZOOKEEPER: installs a Kafka that needs ZooKeeper, and prints its class path.
old_kafka() {
  local jars
  jars=kafka-$1-jars-$(fingerprint tests/java/old/pom.xml)
  MAVEN_OPTS="-Dkafka.version=$1 -Dscala.version=$2 -Dzookeeper.version=$3" cached "$jars" copy_jars tests/java/old/pom.xml
  echo "$CACHE/$jars/*"
}

# start_kafka FILE ARGUMENT..: starts a cluster with local-kafka, and waits until the file holds its addresses.
start_kafka() {
  local launcher
  launcher=$(program local-kafka)
  background "$launcher" "${@:2}" >"$1"
  until [[ -s $1 ]]; do
    is_running $! || { echo "Kafka did not start." >&2; return 1; }
    sleep 0.2
  done
}

# Starts three brokers, unless an earlier group has or BATCHLING_KAFKA names some, and exports their addresses there.
# Groups that share them use topics of their own and leave the brokers alone.
shared_kafka() {
  need_kafka
  [[ -z ${BATCHLING_KAFKA-} ]] || return 0
  [[ -s $SCRATCH/kafka.address ]] || start_kafka "$SCRATCH/kafka.address" 3
  BATCHLING_KAFKA=$(<"$SCRATCH/kafka.address")
  export BATCHLING_KAFKA
}
