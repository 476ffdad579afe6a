# This compiles RocksDB from the crate's own source, so the binary needs no prebuilt library.
FROM rust:1.95-bookworm AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends clang cmake libclang-dev libcurl4-openssl-dev \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates libcurl4 libssl3 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --create-home --home-dir /var/lib/tine tine
COPY --from=build /src/target/release/tine /usr/local/bin/tine
USER tine
ENV TINE_DATA_DIR=/var/lib/tine TINE_LISTEN=0.0.0.0:9480
VOLUME /var/lib/tine
EXPOSE 9480
ENTRYPOINT ["tine"]
CMD ["--help"]
