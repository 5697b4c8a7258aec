# shellcheck shell=bash
# about: the product firmware with full-size TLS records against real Kafka: refusals, logins, resets and cuts
# default: no

need_kafka
need_qemu
need_mbedtls
need openssl
test_target kafka_security product:: --nocapture
