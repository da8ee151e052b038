ARG BASE_IMAGE=python:3.13-slim-trixie
FROM ${BASE_IMAGE}

# For the servers that `run: true` starts; uvx comes with the wheels.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    git nodejs npm \
 && git config --system safe.directory '*' \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

COPY requirements/image.txt /opt/mcptrust/requirements.txt
RUN pip install --no-cache-dir --disable-pip-version-check --require-hashes --only-binary :all: -r /opt/mcptrust/requirements.txt

COPY entrypoint.py /opt/mcptrust/
COPY mcptrust /opt/mcptrust/mcptrust
COPY policies /opt/mcptrust/mcptrust/data/policies
# The runner mounts its Docker socket under /run. Whatever the socket's own mode, only root gets that far.
RUN python -m compileall -q /opt/mcptrust && chmod 700 /run

# No shell, which would drop INPUT_ variables that have a hyphen. -I keeps the scanned repository off the import path.
ENTRYPOINT ["python", "-I", "-u", "/opt/mcptrust/entrypoint.py"]
