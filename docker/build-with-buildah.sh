#!/usr/bin/env bash
# Build the images with no Docker engine and no registry, on a Debian base made here, and run a job in each.
#
#   sudo docker/build-with-buildah.sh [OPTION...]
#
# It needs Debian's buildah and debootstrap. The options go to `buildah build`. TARGETS picks the images, and
# WORK the folder that holds the base and the images.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(realpath -m "${WORK:-build/images}")
mkdir -p "$work"
export BUILDAH_ISOLATION=chroot

buildah() { command buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs "$@"; }

make_base() {
    local container
    container=$(buildah from scratch)
    # Debian 14 has Python 3.14. An older debootstrap does not know its name, but all releases share sid's script.
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates forky "$(buildah mount "$container")" "" sid
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" gpuforest-base
}

# As the image's own user, and as one that it does not know. Neither may have to compile a kernel.
try_image() {
    local container entrypoint user
    for user in "" 4321; do
        container=$(buildah from "$1")
        read -ra entrypoint < <(buildah inspect --format '{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}{{println}}' "$container")
        rm -rf "$work/data"
        install -d -o "${user:-1000}" "$work/data"
        local run=(buildah run ${user:+--user "$user"} --volume "$work/data:/data" "$container" -- "${entrypoint[@]}")
        {
            "${run[@]}" info
            "${run[@]}" demo -o photos
            "${run[@]}" predict photos -o results --masks --overlays
        } 2>&1 | tee "$work/log"
        buildah rm "$container" >/dev/null
        grep -q '"points"' "$work/data/results/faces.jsonl"
        test "$(stat -c %u "$work/data/results/faces.jsonl")" = "${user:-1000}"
        if grep -q "Compiling the CPU kernels" "$work/log"; then
            echo "$1 did not use its compiled kernels" >&2
            return 1
        fi
    done
    echo "$1 works."
}

buildah inspect --type image gpuforest-base >/dev/null 2>&1 || make_base
for target in ${TARGETS:-cpu cuda}; do
    buildah build --layers --file docker/Dockerfile --build-arg BASE=localhost/gpuforest-base --pull-never \
        --target "$target" --tag "gpuforest:$target" "$@" .
    try_image "localhost/gpuforest:$target"
done
