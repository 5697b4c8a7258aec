# shellcheck shell=bash
# about: time the spool beside SQLite, rsyslog and plain writes, in about 4 minutes (see: tests/run bench-spool --help)
# default: no

need_kafka
need strace
bench=$(program bench-spool)
# The temporary folder may be in RAM, where a sync costs nothing.
folder=$(mktemp -d -p "$(target_dir)" bench-spool.XXXXXX)
trap 'rm -rf "$folder"' EXIT
"$bench" --folder "$folder" "$@"
