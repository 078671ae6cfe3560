# upwell and the operators that ship with it. docs/deploying.md shows how to add your own.
ARG PYTHON_VERSION=3.13

FROM python:${PYTHON_VERSION}-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
ARG EXTRAS=all
RUN python -m venv /opt/upwell && /opt/upwell/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:${PYTHON_VERSION}-slim
# The stack operator and its agent run git.
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/*
RUN groupadd --gid 65532 upwell && useradd --uid 65532 --gid 65532 --create-home upwell
COPY --from=build /opt/upwell /opt/upwell
ENV PATH=/opt/upwell/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
WORKDIR /app
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["upwell"]
