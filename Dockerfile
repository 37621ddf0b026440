# Wirelab itself, for the Compose profiles that run it beside the lab. The demo servers' image is in services/.
FROM python:3.11-slim

ARG EXTRAS=all
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# An empty package first, so that a change of the source does not install the dependencies again.
WORKDIR /build
COPY pyproject.toml requirements-dev.txt LICENSE ./
RUN mkdir -p src/wirelab && touch README.md compose.yaml lab.yaml src/wirelab/__init__.py \
    && python -m pip install --constraint requirements-dev.txt ".[$EXTRAS]"
COPY src src
RUN python -m pip install --no-deps --force-reinstall .

WORKDIR /lab
COPY lab.yaml scripts/network_lab.py /build/
COPY scenarios scenarios
COPY loadtes[t] loadtest
RUN python /build/network_lab.py /build/lab.yaml lab.yaml && chmod -R a+rX .

USER 10001:10001
ENV HOME=/tmp PYTHONUNBUFFERED=1
ENTRYPOINT ["wirelab"]
