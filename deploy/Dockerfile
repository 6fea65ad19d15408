# From the repository's root: docker build -f deploy/Dockerfile -t shoal .
# Must equal .python-version, which FROM cannot read.
ARG PYTHON_VERSION=3.14

FROM python:${PYTHON_VERSION}-slim AS build
# Package extras, such as --build-arg EXTRAS=avro
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/shoal && /opt/shoal/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:${PYTHON_VERSION}-slim
RUN useradd --uid 10001 --create-home shoal
COPY --from=build /opt/shoal /opt/shoal
ENV PATH=/opt/shoal/bin:$PATH SHOAL_METRICS_HOST=0.0.0.0
USER 10001
WORKDIR /home/shoal
# Verifies the install, and caches the compiled numba kernels in ~/.cache for a fast start.
RUN shoal demo
EXPOSE 8000 9464
ENTRYPOINT ["shoal"]
CMD ["worker"]
