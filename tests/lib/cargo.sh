# shellcheck shell=bash
# What Cargo knows about the repository.

# metadata FILTER: applies a jq filter to the workspace's metadata.
metadata() {
  need jq
  cargo metadata --no-deps --format-version 1 | jq -r "$1"
}

target_dir() { metadata .target_directory; }

# Cargo builds a crate again for each new set of features, so every group asks for all packages and all features.

# test_target NAME [ARGUMENT]..: runs one test target, such as those that `cargo test` leaves out.
test_target() {
  cargo test --workspace --all-features --test "$1" -- "${@:2}"
}

# program NAME: builds one of the workspace's programs, and prints its path.
program() {
  # Naming a test brings in the dev-dependencies' features, as for the tests.
  cargo build -q --workspace --all-features --bin "$1" --test kafka_harness && echo "$(target_dir)/debug/$1"
}

# run_program NAME [ARGUMENT]..
run_program() {
  local path
  path=$(program "$1") && "$path" "${@:2}"
}

# The manifests of the workspaces under tests/, which keep their dependencies out of the main one.
nested_workspaces() {
  find tests -name target -prune -o -name Cargo.toml -exec grep -l '^\[workspace\]' {} + || true
}

# step COMMAND..: shows a command, then runs it.
step() {
  echo "+ $*"
  "$@"
}
