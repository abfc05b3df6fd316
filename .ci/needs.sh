# shellcheck shell=bash
# Installing what the CI scripts need, on Debian.

install_package() {
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
}

# needs PROGRAM [PACKAGE]
needs() {
  command -v "$1" >/dev/null || install_package "${2:-$1}"
}

# tree-sitter is C.
needs cc gcc
needs python3
needs git
