# Two images, for x86-64: `firestellar` (the default), with stellar-core, and `with-firecore`, which adds firecore.
ARG FIRECORE_VERSION=v1.23.0

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
ARG FIRESTELLAR_COMMIT
RUN cargo install --locked --path . --root /installed

FROM ubuntu:24.04 AS base
# A major version of stellar-core is the newest protocol that it follows.
ARG STELLAR_CORE_VERSION=30.*
ARG DEBIAN_FRONTEND=noninteractive
# Core downloads history with curl. Its package calls adduser without depending on it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends adduser ca-certificates curl \
    && curl --fail --silent --show-error --location --output /usr/share/keyrings/SDF.asc https://apt.stellar.org/SDF.asc \
    && echo "deb [signed-by=/usr/share/keyrings/SDF.asc] https://apt.stellar.org noble stable" >/etc/apt/sources.list.d/SDF.list \
    && apt-get update \
    && apt-get install --yes --no-install-recommends "stellar-core=$STELLAR_CORE_VERSION" \
    && rm -rf /var/lib/apt/lists/* \
    && stellar-core version \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home firestellar \
    && install --directory --owner firestellar --group firestellar /data
# /app is where the Go tool's image has its programs.
COPY --from=build /installed/bin/firestellar /app/firestellar
ENV PATH=/app:$PATH
USER 10001:10001
WORKDIR /data
EXPOSE 10015

FROM ghcr.io/streamingfast/firehose-core:${FIRECORE_VERSION} AS firecore

FROM base AS with-firecore
COPY --from=firecore /app/firecore /app/firecore
RUN firecore --version
ENTRYPOINT ["/app/firecore"]

FROM base AS firestellar
ENTRYPOINT ["/app/firestellar"]
