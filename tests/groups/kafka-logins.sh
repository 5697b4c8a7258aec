# shellcheck shell=bash
# about: each kind of certificate and store, and OIDC, from property files on real Kafka, beside Java and kcat
# default: yes

need_kafka
need_stores
test_target logins "$@"
