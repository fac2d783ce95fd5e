#!/bin/bash
# What the scripts in install and lint share. Each installer does nothing if its work is done.
set -euo pipefail

# shellcheck disable=SC2034 # The scripts that source this use it.
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
cache=${THINGWARD_CACHE:-$HOME/.cache/thingward}
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$cache/toolchains"

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# apt_get waits its turn, since scripts run side by side.
apt_get() {
	as_root flock "$cache/apt.lock" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@" >/dev/null
}

# debian PACKAGE...
debian() {
	if (($(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) < $#)); then
		apt_get update
		apt_get install -y --no-install-recommends "$@"
	fi
}

# debian_download PACKAGE... puts .deb files in the working folder.
debian_download() {
	apt_get update
	flock "$cache/apt.lock" apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"
}

# once FOLDER INSTALLER PACKAGE... fills <cache>/FOLDER, unless it has exactly these packages.
once() (
	folder=$cache/$1 installer=$2
	shift 2
	exec 9>"$folder.lock"
	flock 9
	if [[ ! -f $folder/installed || $(<"$folder/installed") != "$*" ]]; then
		rm -rf "$folder"
		"$installer" "$folder" "$@"
		echo "$*" >"$folder/installed"
	fi
)

# Debian does not package micromamba, so it is the one thing besides Go that we cannot install.
need_micromamba() {
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not on PATH. Install it as its manual says, then run this again." >&2
		exit 1
	fi
}

# toolchain NAME CHECK PACKAGE... puts conda-forge's packages first on PATH, unless CHECK
# accepts what is there. The rigs look in <cache>/toolchains too.
toolchain() {
	local folder=toolchains/$1
	if [[ -d $cache/$folder ]] || ! "$2" 2>/dev/null; then
		once "$folder" with_conda "${@:3}"
		PATH=$cache/$folder/bin:$PATH
	fi
}

has_gcc() { [[ $(gcc -dumpfullversion) == 16.* && $(g++ -dumpfullversion) == 16.* ]]; }
has_node() { [[ $(node --version) == v26.* ]] && command -v npm >/dev/null; }
has_python() { python3 -c 'import ensurepip, sys; sys.exit(sys.version_info[:2] != (3, 15))'; }
use_gcc() { toolchain gcc has_gcc gxx=16; }
use_node() { toolchain node has_node nodejs=26; }
use_python() { toolchain python has_python python=3.15; }

# The installers take a folder and packages.
with_conda() {
	need_micromamba
	flock "$cache/conda.lock" micromamba create --quiet --yes --channel conda-forge --prefix "$@"
}

with_npm() {
	use_node
	npm install --no-audit --no-fund --ignore-scripts --prefix "$@"
}

with_pip() {
	if [[ ! -x $1/bin/python ]]; then
		use_python
		python3 -m venv "$1"
	fi
	"$1/bin/python" -m pip install --quiet --no-compile --prefer-binary --root-user-action ignore "${@:2}"
}
