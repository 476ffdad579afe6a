# shellcheck shell=bash
# What the scripts share: the cache folder, messages, and installing what a machine lacks.

cache=${TINE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tine}
mkdir -p "$cache"

say() { printf '==> %s\n' "$*" >&2; }
fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}
have() { command -v "$1" >/dev/null 2>&1; }

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! have dpkg-query; then
    say "This is not Debian or Ubuntu: if the next step fails, install your system's $*"
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  say "Installing ${missing[*]}"
  {
    "${sudo[@]}" apt-get update -qq &&
      "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  } >"$cache/apt.log" 2>&1 || fail "could not install ${missing[*]}. See $cache/apt.log"
}

# Prints the folder of a conda-forge environment that holds the given package, making it first if need be.
conda_prefix() {
  local prefix=$cache/${1/=/-}
  if [ ! -e "$prefix/.complete" ]; then
    have micromamba || return 1
    say "Fetching $1 from conda-forge"
    rm -rf "$prefix"
    micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$1" >"$cache/conda.log" 2>&1 || return 1
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

# Takes a name to show, a POM, the property that sets its version, and the folder that its jars go to.
fetch_jars() {
  have java || need_packages default-jre-headless
  [ ! -d "$4" ] || return 0
  have mvn || need_packages maven
  say "Fetching $1 through Maven"
  mvn -B -f "$2" "$3" "-DoutputDirectory=$4.part" dependency:copy-dependencies >"$cache/maven.log" 2>&1 ||
    fail "could not fetch the jars of $1. See $cache/maven.log"
  mv "$4.part" "$4"
}
