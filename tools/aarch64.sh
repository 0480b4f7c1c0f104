#!/usr/bin/env bash
# Builds the kernels for AArch64, and runs the cross-checks on them under QEMU.
# Needs Debian, the same minor version of Python as Debian's, and the packages
# gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python
work=$PWD/build/aarch64
root=$work/root  # Debian's Python for Arm is unpacked here, and not installed
version=$($python -c 'import sysconfig; print(sysconfig.get_python_version())')

if [ ! -e "$work/site" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial
    touch "$work/apt/status"
    apt=(apt-get -qq -y -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status"
        -o Dir::Cache="$work/apt" -o Debug::NoLocking=1)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends \
        "python$version" "libpython$version-dev" libgomp1 libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    $python -m pip install -q --target "$work/site" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy ml_dtypes hypothesis pytest
fi

# Dates are kept, so that a second build recompiles only what has changed.
git ls-files -z | xargs -0 cp -p --parents -t "$work"
cd "$work"
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-I$root/usr/include/python$version -idirafter $root/usr/include" \
    SETUPTOOLS_EXT_SUFFIX=".cpython-${version/./}-aarch64-linux-gnu.so" \
    $python setup.py -q build_ext --inplace

# QEMU's default processor signs every return address, which is several times slower.
on_arm() {
    PYTHONPATH=site:. qemu-aarch64 -cpu neoverse-n1 -L "$root" \
        "$root/usr/bin/python$version" "$@"
}

# The loops must give the bits that they give here. The first line names the processor.
on_arm tests/support/hot_loops.py >digests
(cd ../.. && $python tests/support/hot_loops.py) | tail -n +2 | diff - <(tail -n +2 digests)

[ $# -gt 0 ] || set -- tests/expressions/test_{cross_check,literals}.py \
    tests/cpu/test_{specialised,product_loops,functions}.py
export SHADOWREF_EXAMPLES=${SHADOWREF_EXAMPLES:-0.25}  # emulation is that much slower
on_arm -m pytest -q -k "not cuda and not reference" "$@"
