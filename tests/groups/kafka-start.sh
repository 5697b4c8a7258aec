# shellcheck shell=bash
# about: start a local Kafka to play with, until Ctrl-C (argument: the number of brokers, 1 by default)
# default: no

need_kafka
start_kafka "$SCRATCH/play.address" "${1:-1}"
echo "Kafka is listening on $(<"$SCRATCH/play.address"), and makes topics on first use. Ctrl-C stops it and deletes its data."
wait $!
