# shellcheck shell=bash
# about: batchling is within its budget on a firmware, and its spool has not grown ("size spool" checks the spool's missed targets, and "size product" the product with TLS)
# default: yes

need_qemu
if [[ ${1-} == product ]]; then
  need_mbedtls
  need openssl
  run_program product-size
else
  run_program firmware-size "$@"
fi
