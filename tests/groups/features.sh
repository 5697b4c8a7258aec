# shellcheck shell=bash
# about: each library builds without warnings with no feature, each feature alone, and all of them
# default: yes

libraries=$(metadata '.packages[]
  | select(.publish != [] and any(.targets[]; .kind == ["lib"]))
  | [.name, (.features | keys[] | select(. != "default"))]
  | select(length > 1) | join(" ")')

while read -r package features && [[ $package ]]; do
  for feature in '' $features; do
    step cargo clippy -q -p "$package" --no-default-features --features "$feature" -- -D warnings
  done
  step cargo clippy -q -p "$package" --all-features -- -D warnings
done <<<"$libraries"
