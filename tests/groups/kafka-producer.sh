# shellcheck shell=bash
# about: the producer on real Kafka, read back by other clients: a million records, Java's bytes, topics, clocks
# default: yes

shared_kafka
test_target kafka_producer --skip chaos:: --skip transactions::own_cluster "$@"
