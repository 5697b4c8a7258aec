# shellcheck shell=bash
# about: transactions at both feature levels through a lost reply and a timeout, and a cluster with no transaction log
# default: no

need_kafka
test_target kafka_producer --test-threads 1 transactions::own_cluster
