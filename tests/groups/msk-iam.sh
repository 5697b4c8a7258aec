# shellcheck shell=bash
# about: the example for Amazon MSK builds, and signs a token with dummy credentials; the AWS SDK takes minutes to compile
# default: no

manifest=(--manifest-path examples/msk-iam/Cargo.toml)
step cargo fmt "${manifest[@]}" --check
step cargo test -q "${manifest[@]}" --target-dir "$(target_dir)"
step cargo clippy -q "${manifest[@]}" --target-dir "$(target_dir)" --all-targets -- -D warnings
