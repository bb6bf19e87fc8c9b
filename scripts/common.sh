# shellcheck shell=bash
# Shared by the scripts: installs distribution packages and builds. All its output goes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# shellcheck disable=SC2034  # Used by the scripts that source this one.
{
  demo_packages=(g++ cmake ninja-build libboost-dev libboost-program-options-dev nlohmann-json3-dev)
  program_packages=("${demo_packages[@]}" libcsv-dev libicu-dev libnats-dev)
  test_packages=(git doctest-dev relacy-dev python3 python3-matplotlib python3-numpy python3-venv
    openssl libeigen3-dev)
}

# install_packages NAME...: installs those that are missing, or says how to.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that the equivalents of these are there: $*" >&2
    return
  fi
  local name missing=() as_root=()
  for name in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] && continue
    # A build tool from elsewhere will do.
    case $name in cmake | ninja-build | g++) command -v "${name%-build}" >/dev/null && continue ;; esac
    missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  echo "Installing missing packages: ${missing[*]}" >&2
  if ((EUID != 0)); then
    as_root=(sudo)
    if ! sudo -n true 2>/dev/null && ! { [[ -t 0 ]] && sudo -v 2>/dev/null; }; then
      echo "That needs root. Run this, then try again:" >&2
      echo "  sudo apt-get update && sudo apt-get install ${missing[*]}" >&2
      exit 1
    fi
  fi
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || echo "Trying the old package lists." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}

# install_test_tools: an independent NATS client, a server, DuckDB and NVIDIA's disassembler, in build-tools.
# The server's package is only unpacked, because installing it would start a service.
install_test_tools() {
  local tools=$root/build-tools
  [[ -x $tools/bin/pip ]] || /usr/bin/python3 -m venv --system-site-packages "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check 'nats-py>=2.6,<3' nkeys numpy duckdb \
    nvidia-cuda-nvdisasm >&2
  if [[ -x $tools/usr/sbin/nats-server ]] || ! command -v apt-get >/dev/null; then return; fi
  (cd "$tools" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" nats-server &&
    dpkg-deb --extract nats-server_*.deb .) >&2
}

# install_python_linters: ruff and mypy, and nanobind's headers for clang-tidy, in build-lint.
install_python_linters() {
  [[ -x $root/build-lint/bin/pip ]] || /usr/bin/python3 -m venv --system-site-packages "$root/build-lint"
  "$root/build-lint/bin/pip" install --quiet --disable-pip-version-check ruff==0.6.9 mypy==1.11.2 \
    'numpy>=1.23,<2' 'nanobind>=3.1,<4' >&2
}

# install_newest_wheel FOLDER PACKAGE...: a new environment with the newest wheel in dist/ and pytest.
install_newest_wheel() {
  local wheel python=${PYTHON:-python3}
  wheel=$(find "$root/dist" -name 'hoststream-*.whl' -printf '%T@ %p\n' | sort -n | tail -1 | cut -d' ' -f2-)
  [[ $wheel == *manylinux* ]] && python=$root/build-wheel/bin/python
  unset PYTHONPATH
  export PYTHONPYCACHEPREFIX=$PWD/bytecode
  "$python" -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-cache-dir "${wheel}[ml]" \
    pytest pytest-xdist "${@:2}" >&2
}

# tree_of PRESET: its build tree.
tree_of() { [[ $1 == default ]] && echo "$root/build" || echo "$root/build-$1"; }

# configure PRESET [CMAKE_FLAG...]
configure() { cmake -S "$root" --preset "$@" </dev/null >&2; }

# build PRESET [TARGET...]
build() {
  local tree
  tree=$(tree_of "$1")
  shift
  cmake --build "$tree" --parallel "$(nproc)" --target "${@:-all}" </dev/null >&2
}
