FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/package

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 999 --user-group --create-home --home-dir /var/lib/tine tine
COPY --from=build /src/target/package/tine-*-linux/tine /usr/local/bin/tine
USER 999
ENV TINE_DATA_DIR=/var/lib/tine TINE_LISTEN=0.0.0.0:9480
VOLUME /var/lib/tine
EXPOSE 9480
HEALTHCHECK --start-period=5m CMD ["tine", "health"]
ENTRYPOINT ["tine"]
CMD ["--help"]
