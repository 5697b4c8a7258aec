# shellcheck shell=bash
# Spring Kafka, and the programs in tests/java/spring that use it.

need_spring() {
  local jars classes
  need javac default-jdk-headless
  jars=spring-kafka-jars-$(fingerprint tests/java/spring/pom.xml)
  classes=spring-kafka-classes-$(fingerprint tests/java/spring/*)
  cached "$jars" copy_jars tests/java/spring/pom.xml
  cached "$classes" javac -proc:none -Xlint:all,-path,-classfile -Werror -cp "$CACHE/$jars/*" tests/java/spring/*.java -d
  export BATCHLING_SPRING_CLASSPATH="$CACHE/$classes:$CACHE/$jars/*"
}
