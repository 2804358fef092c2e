# From the repository's root:
#   docker build -f tools/deploy/Dockerfile -t feedbench .                        # loaders, CPU trainers
#   docker build -f tools/deploy/Dockerfile -t feedbench:cuda --build-arg TORCH=wheel .
# A container on a GPU gets the driver from NVIDIA's container toolkit: `docker run --gpus all`.
FROM debian:12-slim

ARG TORCH=system
# With TORCH=wheel, the last folder has torchrun.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=/opt/feedbench/build/bin:$PATH:/opt/feedbench/build/wheel-venv/bin
WORKDIR /opt/feedbench

# The packages have a layer of their own, which a change to the code leaves as it is.
COPY tools/setup tools/libtorch tools/
RUN tools/setup run && tools/libtorch "$TORCH" && rm -rf /var/lib/apt/lists/* /root/.cache

COPY . .
RUN CCACHE_DISABLE=1 tools/run --torch "$TORCH" --version && useradd --create-home --uid 10001 feedbench

USER 10001
WORKDIR /home/feedbench
ENTRYPOINT ["feedbench"]
