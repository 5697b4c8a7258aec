//! TLS and SASL against real Kafka, from a host and from firmware under QEMU.
