# shellcheck shell=bash
# about: judge the instructions that a record takes on a Cortex-M3 with a 4 KiB pool, as QEMU counts them
# default: no

need_qemu
counts=$(test_target kafka_firmware --nocapture instructions)
echo "$counts"
[[ $counts =~ small\ pool,\ features\ \[\]:\ ([0-9]+)\ to\ send\ \+\ ([0-9]+) ]]
instructions=$((BASH_REMATCH[1] + BASH_REMATCH[2]))
((instructions <= 2000)) || { echo "Missed: $instructions"; exit 1; }
echo "Met: $instructions"
