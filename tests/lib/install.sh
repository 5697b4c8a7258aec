# shellcheck shell=bash
# Installing programs and caching downloads. Checkouts and concurrent runs share one cache.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/batchling

# locked NAME COMMAND..: runs the command while no other run holds the lock of that name.
locked() {
  mkdir -p "$CACHE/locks"
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"$CACHE/locks/$1"
}

# need PROGRAM [PACKAGE]..: installs Debian's packages (by default, its namesake) if the program is missing.
need() {
  command -v "$1" >/dev/null && return
  (($# == 1)) || shift
  locked apt apt_install "$@"
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# apt_update PACKAGE..: gets ready to fetch these packages.
apt_update() {
  if ! command -v apt-get >/dev/null; then
    echo "Install what Debian calls '$*', then run this again." >&2
    return 1
  fi
  echo "Installing $*" >&2
  as_root apt-get -qq update >&2
}

apt_install() {
  apt_update "$@" || return
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
    install --no-install-recommends "$@" >/dev/null
}

# unpack_packages PACKAGE.. FOLDER: puts the files of Debian's packages in the folder, and runs none of their scripts.
unpack_packages() {
  local folder=${*: -1} packages=("${@:1:$#-1}") archive
  locked apt apt_update "${packages[@]}"
  (cd "$folder" && apt-get -qq download "${packages[@]}")
  for archive in "$folder"/*.deb; do dpkg-deb --extract "$archive" "$folder"; done
}

# cached NAME COMMAND..: makes sure that $CACHE/NAME exists. If it does not, the command fills
# the empty folder that it is given as its last argument. An interrupted fill is never used.
cached() {
  [[ -d $CACHE/$1 ]] || locked "$1" fill_cache "$CACHE/$1" "${@:2}"
}

fill_cache() {
  [[ -d $1 ]] && return
  rm -rf "$1.partial"
  mkdir "$1.partial"
  "${@:2}" "$1.partial" >&2
  mv "$1.partial" "$1"
}

# fingerprint FILE..: a short name for the files' contents, to key the cache with.
fingerprint() { cat "$@" | sha256sum | cut -c-12; }
