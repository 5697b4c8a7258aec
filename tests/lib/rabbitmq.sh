# shellcheck shell=bash
# RabbitMQ and its Java clients, for the harness in tests/rabbitmq.

RABBITMQ_VERSION=4.2.5

# Installs conda-forge's RabbitMQ (Debian 12 has only 3.10), unless BATCHLING_RABBITMQ names a folder with
# rabbitmq-server in it, and erl and epmd are there or on the path.
need_rabbitmq() {
  [[ -z ${BATCHLING_RABBITMQ-} ]] || return 0
  export BATCHLING_RABBITMQ=$CACHE/rabbitmq-$RABBITMQ_VERSION/bin
  locked rabbitmq install_rabbitmq "$CACHE/rabbitmq-$RABBITMQ_VERSION"
}

# An environment cannot be moved, so it is made in place and marked when it is whole.
install_rabbitmq() {
  [[ -e $1/installed ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, or set BATCHLING_RABBITMQ to the folder of a rabbitmq-server 4.x." >&2
    return 1
  fi
  echo "Installing RabbitMQ $RABBITMQ_VERSION" >&2
  rm -rf "$1"
  micromamba create -q -y -p "$1" -c conda-forge "rabbitmq-server=$RABBITMQ_VERSION" >&2
  touch "$1/installed"
}

# Compiles tests/java/rabbitmq, and tells the harness where it is.
need_rabbitmq_clients() {
  local jars classes sources=tests/java/rabbitmq
  need javac default-jdk-headless
  jars=rabbitmq-jars-$(fingerprint $sources/pom.xml)
  classes=rabbitmq-classes-$(fingerprint $sources/*)
  cached "$jars" copy_jars $sources/pom.xml
  cached "$classes" javac -proc:none -Xlint:all,-path,-classfile -Werror -cp "$CACHE/$jars/*" $sources/*.java -d
  export BATCHLING_CLASSPATH="$CACHE/$classes:$CACHE/$jars/*"
}
