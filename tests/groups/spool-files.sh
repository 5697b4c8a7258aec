# shellcheck shell=bash
# about: the tests of a spool's file and of the command's spool that are too slow for `cargo test`
# default: yes

test_target host --ignored spool::
test_target cli --ignored
