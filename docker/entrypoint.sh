#!/bin/sh
# entrypoint COMMAND...        runs it with the image's compiled CPU kernels, where this processor can run them
# entrypoint --compile SCRIPT  makes those kernels, by running the script
#
# Numba reuses a kernel only on the very model of processor that it was compiled for. So the image's are compiled
# for levels of the instruction set, those of AVX-512 and AVX2, and Numba is told to take a level for the model.
set -eu
kernels=/opt/gpuforest/kernels
levels=$(ld.so --help 2>/dev/null | sed -n 's/^ *\(x86-64-v[34]\) (supported.*/\1/p' | sort -r)

if [ "$1" = --compile ]; then
    mkdir $kernels
    for level in $levels; do
        NUMBA_CPU_NAME=$level NUMBA_CPU_FEATURES='' NUMBA_CACHE_DIR=$kernels/$level python "$2"
    done
    exec chmod -R a+rX $kernels
fi

for level in $levels; do
    # Numba reads no cache that it cannot also write to, so it gets a copy.
    if [ "${GPUFOREST_KERNELS:-}" != native ] && [ -d "$kernels/$level" ] && copy=$(mktemp -d); then
        cp -R "$kernels/$level/." "$copy"
        export NUMBA_CPU_NAME="$level" NUMBA_CPU_FEATURES='' NUMBA_CACHE_DIR="$copy"
        break
    fi
done
exec "$@"
