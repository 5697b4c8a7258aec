# shellcheck shell=bash
# about: the producer and the command on real Kafka, through slow links, lost replies, refusals and a full pool
# default: yes

need_kafka
# The tests mostly wait, so all of them run at once.
test_target cli_edge --test-threads=32 "$@" >"$SCRATCH/cli_edge.log" 2>&1 &
status=0
test_target kafka_producer_edge --test-threads=32 "$@" || status=$?
wait $! || status=$?
cat "$SCRATCH/cli_edge.log"
exit $status
