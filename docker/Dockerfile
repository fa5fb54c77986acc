# CUDA's libraries come as wheels, and the container runtime brings the driver, so no CUDA base image is needed.
# Any Debian or Ubuntu base will do whose python3 is 3.14 and has venv.
ARG BASE=python:3.14-slim

FROM ${BASE} AS wheel
WORKDIR /source
COPY . .
RUN python3 -m venv /tools \
    && /tools/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . \
    && cp constraints.txt docker/constraints-cuda12.txt docker/entrypoint.sh docker/compile_kernels.py /wheel \
    && cp constraints.txt /wheel/constraints-cuda13.txt

FROM ${BASE} AS cpu
ENV PATH=/opt/gpuforest/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUPY_CACHE_DIR=/cache/cupy \
    CUDA_CACHE_PATH=/cache/cuda \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib
WORKDIR /data
ENTRYPOINT ["/opt/gpuforest/bin/entrypoint", "gpuforest"]
CMD ["info"]
# A copy, since Buildah 1.28 reuses a cached step even when the stage that it mounts has changed.
COPY --from=wheel /wheel /wheel
# The cache is open to all, so that `docker run --user` works with any id.
RUN python3 -m venv /opt/gpuforest \
    && pip install --no-cache-dir --constraint /wheel/constraints.txt /wheel/gpuforest-*.whl \
    && install /wheel/entrypoint.sh /opt/gpuforest/bin/entrypoint \
    && entrypoint --compile /wheel/compile_kernels.py \
    && useradd --uid 1000 --non-unique --create-home gpuforest \
    && chown gpuforest /data \
    && rm -rf /cache \
    && install -d -m 1777 /cache
USER 1000

FROM cpu AS cuda
ARG CUDA=13
USER 0
RUN pip install --no-cache-dir --constraint "/wheel/constraints-cuda${CUDA}.txt" \
    "$(echo /wheel/gpuforest-*.whl)[cuda${CUDA}]"
USER 1000
