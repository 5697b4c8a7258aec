# shellcheck shell=bash
# about: examples/msk-iam makes the tokens that AWS's own signer makes, from dummy keys; it asks nothing of AWS
# default: no

version=1.0.2
need python3
python3 -m pip --version >/dev/null 2>&1 || locked apt apt_install python3-pip
cached "msk-signer-$version" python3 -m pip install -q --only-binary :all: "aws-msk-iam-sasl-signer-python==$version" --target

example=(--manifest-path examples/msk-iam/Cargo.toml --target-dir "$(target_dir)")
BATCHLING_MSK_SIGNER=$CACHE/msk-signer-$version step cargo test -q "${example[@]}" -- "$@"
step cargo fmt "${example[@]::2}" --check
step cargo clippy -q "${example[@]}" --all-targets -- -D warnings
