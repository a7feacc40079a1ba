# make dist && podman build --tag localhost/tandem:latest .
# docs/guides/kubernetes.md says how the pods use it.

FROM docker.io/library/debian:13-slim
# Open MPI and SSH are for a model that is split over pods. SSH needs the user to have a name.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openmpi-bin openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && groupadd --gid 65532 tandem \
    && useradd --uid 65532 --gid 65532 --no-create-home --home-dir / --shell /bin/sh tandem \
    && install --directory --owner=65532 --group=65532 /cache
ADD build/dist/tandem-*-linux-*.tar.gz /opt/
COPY packaging/tandem-pod /usr/local/bin/
RUN ln --symbolic /opt/tandem-*/bin/tandem /usr/local/bin/tandem \
    && chmod 755 /usr/local/bin/tandem-pod
ENV HF_HOME=/cache/huggingface XDG_CACHE_HOME=/cache
USER 65532:65532
ENTRYPOINT ["tandem"]
