# shellcheck shell=bash
# What Cargo knows about the repository.

# metadata FILTER: applies a jq filter to the workspace's metadata.
metadata() {
  need jq
  cargo metadata --no-deps --format-version 1 | jq -r "$1"
}

target_dir() { metadata .target_directory; }

# The manifests of the workspaces under tests/, which keep their dependencies out of the main one.
nested_workspaces() {
  find tests -name target -prune -o -name Cargo.toml -exec grep -l '^\[workspace\]' {} + || true
}

# step COMMAND..: shows a command, then runs it.
step() {
  echo "+ $*"
  "$@"
}
