# shellcheck shell=bash
# about: steady load on three brokers through six faults: leaders killed and frozen, connections cut
# default: yes

need_kafka
test_target kafka_producer --exact chaos::short --nocapture
