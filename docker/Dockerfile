# CUDA's libraries come as wheels, and the container runtime brings the driver, so no CUDA base image is needed.
ARG PYTHON=3.12

FROM python:${PYTHON}-slim AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . \
    && cp constraints.txt docker/constraints-cuda12.txt /wheel \
    && cp constraints.txt /wheel/constraints-cuda13.txt

FROM python:${PYTHON}-slim AS base
# The cache is open to all, so that `docker run --user` works with any id.
RUN useradd --uid 1000 --create-home gpuforest \
    && install -d -m 1777 /cache \
    && install -d -o gpuforest -g gpuforest /data
ENV CUPY_CACHE_DIR=/cache/cupy \
    CUDA_CACHE_PATH=/cache/cuda \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib
WORKDIR /data
ENTRYPOINT ["gpuforest"]
CMD ["info"]

FROM base AS cpu
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /wheel/constraints.txt /wheel/gpuforest-*.whl
USER 1000

FROM base AS cuda
ARG CUDA=13
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint "/wheel/constraints-cuda${CUDA}.txt" \
    "$(echo /wheel/gpuforest-*.whl)[cuda${CUDA}]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
