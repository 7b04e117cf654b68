#!/usr/bin/env bash
# Installs those of the named tools that are missing, and says so first. It enables no service.
# What is not a system package goes to target/tools, whose bin folder the Makefile puts on the PATH.
set -euo pipefail

tools=$PWD/target/tools
mkdir -p "$tools/bin"

has() { command -v "$1" >/dev/null; }
exists() { compgen -G "$1" >/dev/null; }

as_root() { if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi; }

update_apt() {
    [[ ${updated:-} ]] || as_root apt-get update -qq
    updated=yes
}

# install <what> <Debian packages> <Homebrew formula>
install() {
    if has apt-get; then
        echo "DQ needs $1: installing $2 with apt-get."
        update_apt
        # shellcheck disable=SC2086 # a list of packages
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $2 >/dev/null
    elif has brew; then
        echo "DQ needs $1: installing $3 with Homebrew."
        brew install "$3"
    else
        echo "DQ needs $1: install it (on Debian: $2), and run this again." >&2
        exit 1
    fi
}

libclang() {
    # macOS has it in the developer tools that Rust needs too.
    [[ $OSTYPE == darwin* || ${LIBCLANG_PATH:-} ]] || exists '/usr/lib*/libclang.so' ||
        exists '/usr/lib/llvm-*/lib/libclang.so' || install libclang libclang-dev llvm
}

server() {
    if [[ ${DQ_SERVER:-} ]] || { has redis-server && has redis-cli; }; then return; fi
    # Debian's redis-server package only adds a service, and this very link.
    has redis-check-rdb || install "Redis 7.0 or later" redis-tools redis
    has redis-server || ln -sf "$(command -v redis-check-rdb)" "$tools/bin/redis-server"
}

faketime() {
    [[ $OSTYPE != linux* ]] || exists '/usr/lib*/faketime/libfaketime.so.1' ||
        exists '/usr/lib/*/faketime/libfaketime.so.1' || install libfaketime libfaketime libfaketime
}

python_packages() {
    local wanted=docs/examples/python/requirements.txt
    if [[ $tools/python/installed -nt $wanted ]]; then return; fi
    python3 -c 'import ensurepip' 2>/dev/null || install "Python 3" python3-venv python
    echo "Installing redis-py into target/tools."
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted"
    touch "$tools/python/installed"
}

npm_packages() {
    if [[ $1/node_modules -nt $1/package.json ]]; then return; fi
    # Debian's package is too old to be installed for this.
    if ! node --eval 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null; then
        echo "This needs Node.js 26 or later: install it, and run this again." >&2
        exit 1
    fi
    echo "Installing the npm packages of $1."
    npm install --prefix "$1" --silent --no-package-lock --no-audit --no-fund
    touch "$1/node_modules"
}

# unpack <program> <Debian package> <Homebrew formula>
# For a program whose package would start a service.
unpack() {
    if has "$1"; then return; fi
    if ! has apt-get; then install "$1" "$2" "$3" && return; fi
    echo "This needs $1: unpacking Debian's package $2 into target/tools."
    update_apt
    (cd "$tools" && apt-get download -qq "$2" && dpkg-deb --extract "$2"_*.deb "$2")
    ln -sf "$tools/$2"/usr/*bin/"$1" "$tools/bin/"
}

linters() {
    has shellcheck || install ShellCheck shellcheck shellcheck
    has luacheck || install Luacheck lua-check luacheck
    python_packages
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check mypy==2.5.0 ruff==0.17.8 kubernetes-validate==1.37.0
}

# conda <package=version>
conda() {
    local folder=$tools/${1/=/-}
    if [[ -x $folder/bin/redis-server ]]; then return; fi
    if ! has micromamba; then
        echo "This needs micromamba, to get $1 from conda-forge. To install it, see" >&2
        echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
        exit 1
    fi
    echo "Installing $1 from conda-forge into target/tools."
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$1"
}

for need; do
    case $need in
    *=*) conda "$need" ;;
    */*) npm_packages "$need" ;;
    python) python_packages ;;
    java) javac -version >/dev/null 2>&1 || install "a JDK" default-jdk-headless openjdk ;;
    valgrind) has valgrind || install Valgrind valgrind valgrind ;;
    chromium) has chromedriver || install Chromium "chromium chromium-driver" chromedriver ;;
    beanstalkd) unpack beanstalkd beanstalkd beanstalkd ;;
    nginx) unpack nginx nginx nginx ;;
    promtool) unpack promtool prometheus prometheus ;;
    libclang | server | faketime | linters) "$need" ;;
    *) echo "unknown tool: $need" >&2 && exit 2 ;;
    esac
done
