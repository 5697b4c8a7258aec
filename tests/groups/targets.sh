# shellcheck shell=bash
# about: the core builds for three microcontrollers, and the std adapter for 32-bit ARM Linux and musl with cargo alone
# default: yes

# No C compiler is within reach.
export CC=false CXX=false

# embassy-net needs a medium, which a firmware would choose.
features='.packages[] | select(.name == "batchling") | .features + {"embassy-net/medium-ip": []}'
every_feature=$(metadata "$features"' | keys | join(",")')
with_no_allocator=$(metadata "$features"' | with_entries(select(.value | index("alloc") | not)) | keys - ["alloc"] | join(",")')

for target in thumbv6m-none-eabi thumbv7em-none-eabihf riscv32imc-unknown-none-elf; do
  need_target "$target"
  for chosen in '' alloc defmt alloc,defmt spool; do
    step cargo build -q --target "$target" -p batchling --no-default-features --features "$chosen"
  done
  step cargo clippy -q --target "$target" -p batchling --no-default-features --features "$with_no_allocator" -- -D warnings
done

# The rest need an allocator, and the compare-and-swap that the other two targets lack.
step cargo clippy -q --target thumbv7em-none-eabihf -p batchling --features "$every_feature" -- -D warnings

for target in armv7-unknown-linux-gnueabihf x86_64-unknown-linux-musl; do
  need_target "$target"
  step cargo clippy -q --target "$target" -p batchling-std -- -D warnings
done
