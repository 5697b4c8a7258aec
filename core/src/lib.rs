//! A Kafka producer for everything from a microcontroller to a server.
#![no_std]
