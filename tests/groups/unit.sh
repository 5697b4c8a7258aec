# shellcheck shell=bash
# about: cargo test with every feature on: all that needs no outside program
# default: yes

cargo test --workspace --all-features --no-fail-fast "$@"
