# shellcheck shell=bash
# about: steady load on three brokers through six faults: leaders killed and frozen, connections cut
# default: yes

need_kafka
cargo test -p batchling-real --features delivery --test delivery -- --exact chaos::short --nocapture
