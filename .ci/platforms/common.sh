# shellcheck shell=bash
# What the platform checks share. A check sources this file, and is then in its work folder.
#
# The work folder is temporary, unless FASTREV_WORK names one to keep and to use again.
set -euo pipefail

# The checkout's own sources must never stand in for the package under test.
unset PYTHONPATH

platforms=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$platforms/../.." && pwd)

if [[ -n ${FASTREV_WORK:-} ]]; then
  mkdir -p "$FASTREV_WORK"
  work=$(cd "$FASTREV_WORK" && pwd)
else
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
fi
cd "$work"

# step TITLE: say what comes next.
step() {
  printf '\n== %s\n' "$*"
}

# fail MESSAGE: end the check.
fail() {
  echo "$*" >&2
  exit 1
}

# copy_checkout NAME: make $work/NAME a fresh copy of the checkout, less the files that git ignores.
copy_checkout() {
  local copy=${work:?}/${1:?}
  rm -rf "$copy"
  mkdir -p "$copy"
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar -C "$checkout" --null --files-from - --ignore-failed-read --create |
    tar -C "$copy" --extract
}

# apt_install PACKAGE...: install Debian's packages, unless they are all there.
apt_install() {
  if dpkg --status "$@" >/dev/null 2>&1; then
    return
  fi
  local as_root=()
  if ((EUID != 0)); then
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update --quiet
  "${as_root[@]}" apt-get install --quiet --yes --no-install-recommends "$@"
}

# conda_forge NAME ARGUMENT...: make $work/NAME an environment of conda-forge's packages, unless it
# is one. The arguments are micromamba's, such as `--platform win-64 python=3.11`.
conda_forge() {
  local prefix=$work/$1
  shift
  if [[ -d $prefix/conda-meta ]]; then
    return
  fi
  command -v micromamba >/dev/null || fail "This check needs micromamba on the PATH."
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}
