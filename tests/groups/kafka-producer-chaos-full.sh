# shellcheck shell=bash
# about: as kafka-producer-chaos, with the default settings, 24 faults and at least five million records
# default: no

need_kafka
test_target kafka_producer --exact chaos::full --nocapture
