# shellcheck shell=bash
# about: outside the checkout, from packages and from a git URL: a new crate sends a record, and cargo install works
# default: no

need git
shared_kafka
checkout=$PWD
version=$(metadata '.packages[] | select(.name == "batchling") | .version')
mapfile -t packages < <(metadata '.packages[] | select(.publish != []) | .name')
outside=$SCRATCH/install
topic=install-$$-$RANDOM
mkdir -p "$outside/unpacked" "$outside/repository"

# try NAME 'ARGUMENTS OF cargo add' 'ARGUMENTS OF cargo install'
try() {
  local from=$1 add install
  read -ra add <<<"$2"
  read -ra install <<<"$3"
  step cargo new -q --vcs none "$outside/$from/first"
  cd "$outside/$from/first" || return
  cp "$checkout/tests/install/main.rs" src/main.rs
  step cargo add -q "${add[@]}"
  step cargo run -q -- "$BATCHLING_KAFKA" "$topic" "library from $from"

  step cargo install -q --root "$outside/$from" "${install[@]}"
  [[ $("$outside/$from/bin/batchling" --version) == "batchling $version" ]]
  echo "command from $from" | step "$outside/$from/bin/batchling" produce -b "$BATCHLING_KAFKA" -t "$topic" --timeout 120
}

# Both sources are taken from the files as they are now, committed or not.
step cargo package -q --allow-dirty --no-verify --target-dir "$outside/packed" "${packages[@]/#/--package=}"
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$outside/repository"
git -C "$outside/repository" init -q
git -C "$outside/repository" add -A
git -C "$outside/repository" -c user.name=test -c user.email=test@example.invalid commit -qm 'The checkout'

# The unpacked crates stand in for the registry's.
mkdir -p "$outside/packages/.cargo"
for package in "${packages[@]}"; do
  tar -xzf "$outside/packed/package/$package-$version.crate" -C "$outside/unpacked"
  [[ -s $outside/unpacked/$package-$version/README.md ]]
  for file in LICENSE-APACHE LICENSE-MIT; do cmp "$file" "$outside/unpacked/$package-$version/$file"; done
  echo "patch.crates-io.$package.path = '$outside/unpacked/$package-$version'"
done >"$outside/packages/.cargo/config.toml"

# One folder, and Cargo's default profile, which is all that a package has: other people's crates are compiled once.
export CARGO_TARGET_DIR=$outside/target CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
try packages "batchling-std --path $outside/unpacked/batchling-std-$version" \
  "--config $outside/packages/.cargo/config.toml --path $outside/unpacked/batchling-cli-$version"
try git "batchling-std --git file://$outside/repository" "--git file://$outside/repository batchling-cli"

diff <(printf '%s from %s\n' command git command packages library git library packages) \
  <(kcat -C -b "$BATCHLING_KAFKA" -t "$topic" -c 4 -e -q | sort)
echo "kcat read all four records."
