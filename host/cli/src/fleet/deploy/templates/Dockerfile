FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home --home-dir /var/lib/toolcell toolcell
COPY --chmod=755 . /opt/toolcell
USER 10001:10001
ENV TOOLCELL_DATA=/var/lib/toolcell TOOLCELL_LISTEN=0.0.0.0:7411
VOLUME /var/lib/toolcell
EXPOSE 7411
HEALTHCHECK --start-period=2m CMD ["curl", "-fsS", "http://127.0.0.1:7411/readyz"]
ENTRYPOINT ["/opt/toolcell/start"]
