# Build from the project's root:  docker build -f docker/Dockerfile -t gpuclust .
# CUDA comes from pip's packages, so the host needs only NVIDIA's driver (580 or later) and container toolkit.
FROM python:3.11.13-bookworm

# gpu, or cpu for an image without CUDA and the GPU peers.
ARG MODE=gpu

WORKDIR /opt/gpuclust
COPY docker/requirements-*.txt docker/
RUN pip install --no-cache-dir --requirement "docker/requirements-${MODE}.txt"
COPY . .
# The dot is this project, whose dependencies are pinned above.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --no-deps --no-build-isolation . \
    && useradd --uid 1000 --no-create-home gpuclust \
    && install --directory --owner 1000 /results

# Caches go to /tmp, so that the image works under any --user.
ENV HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
VOLUME /results
ENTRYPOINT ["bash", "docker/run.sh"]
CMD ["gpu", "/results"]
