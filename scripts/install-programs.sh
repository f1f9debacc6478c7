#!/bin/sh
# Installs `swipl` (SWI-Prolog) or `dot` (Graphviz) if it is missing, with the package manager at hand.
set -eu

program=$1
command -v "$program" >/dev/null && exit 0

case $program in
  swipl) debian=swi-prolog-nox package=swi-prolog ;;
  dot) debian=graphviz package=graphviz ;;
esac

with_apt() {
  command -v apt-get >/dev/null || return 1
  [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
  $sudo apt-get update -qq &&
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$debian"
}

with_homebrew() {
  command -v brew >/dev/null && brew install "$package"
}

with_conda_forge() {
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  prefix=$PWD/.venv/$package
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" &&
    ln -sf "$prefix/bin/$program" ".venv/bin/$program"
}

echo "Installing $package."
with_apt || with_homebrew || with_conda_forge || {
  cat >&2 <<END
Could not install $package. Run one of these, then run make again:
  sudo apt-get install $debian
  brew install $package
  conda install -c conda-forge $package
END
  exit 1
}
