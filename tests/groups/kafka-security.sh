# shellcheck shell=bash
# about: TLS and SASL against real Kafka, from a host and from firmware under QEMU, with its flash and RAM
# default: yes

need_kafka
need_qemu
need_mbedtls
need openssl
test_target kafka_security --skip product:: --nocapture
