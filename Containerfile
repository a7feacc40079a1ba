# podman build --tag localhost/tandem:latest .
# docs/guides/kubernetes.md says how the pods use it.

FROM docker.io/library/debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /source
COPY . .
RUN make package

FROM docker.io/library/debian:12-slim
RUN --mount=from=build,source=/source/build,target=/build \
    apt-get update && apt-get install --yes --no-install-recommends /build/tandem_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner=65532 --group=65532 /cache
ENV HF_HOME=/cache/huggingface XDG_CACHE_HOME=/cache
USER 65532:65532
ENTRYPOINT ["tandem"]
