#!/bin/sh
# The image's kernels fit the CPU that built it. Another CPU compiles its own on first start, so
# the cache lives on the volume, and begins as a copy of the image's.
set -e
baked=$(echo /opt/kernels/build-*)
export NUMBA_CACHE_DIR="$GBDT_DATA_DIR/kernels/${baked##*/}"
if [ ! -d "$NUMBA_CACHE_DIR" ]; then
    mkdir -p "$GBDT_DATA_DIR/kernels"
    draft=$(mktemp -d "$NUMBA_CACHE_DIR.XXXXXX")
    cp -R "$baked/." "$draft"
    mv -T "$draft" "$NUMBA_CACHE_DIR" || rm -r "$draft"  # another replica was first
fi
exec "$@"
