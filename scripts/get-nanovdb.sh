#!/bin/sh
# Unpacks NanoVDB's headers for the grid benchmarks, which compare with it if it is there.
#
#   scripts/get-nanovdb.sh [FOLDER]
#
# Stable distributions have no NanoVDB with index grids, so this takes the package of Debian
# unstable from the machine's own Debian mirror. It uses private package lists, and changes nothing
# outside FOLDER. CMake looks in the default folder; name another with -DVOXNEAR_NANOVDB_ROOT.
set -eu

folder=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/voxnear/nanovdb}
# shellcheck disable=SC2016  # apt expands the field
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
if [ -z "$mirror" ]; then
  echo "get-nanovdb: apt knows no Debian mirror. On Debian, run apt-get update first. Elsewhere," \
    "set VOXNEAR_NANOVDB_ROOT to the nanovdb folder of an OpenVDB 13 checkout." >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work/lists/partial" "$work/cache" "$work/parts" "$folder"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$work/sources.list"

private_apt() {
  apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts="$work/parts" \
    -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache" -o Acquire::Languages=none "$@"
}
private_apt update
(cd "$work" && private_apt download libnanovdb-dev)
dpkg -x "$work"/libnanovdb-dev_*.deb "$folder"
echo "NanoVDB's headers are in $folder"
