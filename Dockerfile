ARG BASE=python:3.12-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/gbdt
COPY pyproject.toml README.md LICENSE /source/
COPY app /source/app
COPY gbdt_client /source/gbdt_client
COPY gbdt_core /source/gbdt_core
RUN /opt/gbdt/bin/pip install --no-cache-dir "/source[all]"

FROM ${BASE}
COPY --from=build /opt/gbdt /opt/gbdt
COPY --chmod=755 docker-entrypoint.sh /opt/gbdt/bin/entrypoint
ENV PATH=/opt/gbdt/bin:$PATH
# Compiled in this stage, because Numba ties its cache to the times of the source files.
RUN NUMBA_CACHE_DIR=/opt/kernels/build-$(date +%s) python -m app.kernels \
    && chmod -R a+rX /opt/kernels \
    && useradd --uid 10001 --no-create-home gbdt \
    && install -d -o gbdt /data
ENV GBDT_HOST=0.0.0.0 GBDT_PORT=8000 GBDT_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["python", "-c", \
    "import app.settings as s, urllib.request as web; web.urlopen(f'http://127.0.0.1:{s.Settings().port}/ready')"]
ENTRYPOINT ["entrypoint"]
CMD ["gbdt", "serve"]
