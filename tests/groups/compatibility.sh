# shellcheck shell=bash
# about: producing, groups and the command on Kafka 2.1, 2.8 and 3.9 (arguments: some of those three)
# default: no

# Each is Kafka's version, Scala's and ZooKeeper's. The ZooKeeper of Kafka 2.1 does not run on Java 17.
declare -A releases=([2.1]='2.1.1 2.12 3.5.9' [2.8]='2.8.2 2.13 3.5.9' [3.9]='3.9.2 2.13 3.8.4')
# These tests start a cluster of their own, which is of the newest version.
own_cluster=(--skip chaos:: --skip the_outcome_warns_of_a_repeat --skip own_cluster)
# Kafka 2.1 takes smaller records by default, cannot let a member leave during its first join, and has no API for quotas.
after_2_1=(--skip the_largest_record_that_is_accepted --skip closes_during_its_first_join --skip a_fetch_quota)
# Static members came with Kafka 2.3, and stable offsets with 2.5.
after_2_1+=(--skip a_static_member --skip a_transaction_has_pending)
# So did what transactions need.
after_2_1+=(--skip transactions::java_reads --skip transactions::a_successor)
# Topic ids came with Kafka 2.8, and fetches by id with 3.1.
after_2_8=(--skip made_again_and_has_grown)

need_kafka
need_spring
need_librdkafka
status=0
(($#)) || set -- 2.1 2.8 3.9
for version in "$@"; do
  echo "-- Kafka $version"
  # shellcheck disable=SC2086
  start_kafka "$SCRATCH/kafka-$version.address" old "$(old_kafka ${releases[$version]})"
  broker=$!
  BATCHLING_KAFKA=$(<"$SCRATCH/kafka-$version.address")
  export BATCHLING_KAFKA BATCHLING_KAFKA_VERSION=$version
  left_out=("${own_cluster[@]}" --skip under_the_consumer_protocol)
  [[ $version != 2.1 ]] || left_out+=("${after_2_1[@]}")
  [[ $version != 2.* ]] || left_out+=("${after_2_8[@]}")
  test_target kafka_producer "${left_out[@]}" || status=1
  test_target kafka_consumer --test-threads 4 "${left_out[@]}" || status=1
  test_target kcat "${left_out[@]}" || status=1
  stop $broker
done
exit $status
