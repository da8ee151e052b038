ARG BASE_IMAGE=python:3.13-slim-trixie
FROM ${BASE_IMAGE}
ARG CONDA_CHANNEL=conda-forge

# Node, git and uv are for the servers that `run: true` starts. They stay compressed until one of them is used.
COPY requirements/image.txt requirements/runtimes.txt requirements/runtimes.json image/ /opt/build/
# uv installs the wheels in a fifth of pip's time. It is given pip's index and certificates, if the base image sets any.
RUN export ${PIP_CERT:+SSL_CERT_FILE=$PIP_CERT} ${PIP_INDEX_URL:+UV_DEFAULT_INDEX=$PIP_INDEX_URL} HOME=/tmp/tools \
 && pinned="-q --no-cache-dir --no-deps --require-hashes --only-binary :all:" \
 && pip install $pinned --no-compile --disable-pip-version-check --prefix /tmp/tools -r /opt/build/runtimes.txt \
 && /tmp/tools/bin/uv pip install $pinned --python "$(command -v python)" -r /opt/build/image.txt \
 && PYTHONPATH=$(echo /tmp/tools/lib/*/site-packages) PATH=/tmp/tools/bin:$PATH \
    python /opt/build/runtimes.py pack /opt/build/runtimes.json /opt/packed \
 && rm -rf /tmp/tools /opt/runtimes \
 && chmod 755 /opt/build/launcher.sh \
 && for name in git node npm npx uv uvx; do ln -s /opt/build/launcher.sh "/usr/local/bin/$name"; done

COPY . /opt/mcptrust/
# Importing the action compiles as much of the libraries, Python's own too, as a run loads.
# The runner mounts its Docker socket under /run. Whatever the socket's own mode, only root gets that far.
RUN cp -r /opt/mcptrust/policies /opt/mcptrust/mcptrust/data/ \
 && python -m compileall -q /opt/mcptrust/mcptrust \
 && PYTHONPATH=/opt/mcptrust python -c "import github, mcptrust.github.action" \
 && chmod 700 /run

# No shell, which would drop INPUT_ variables that have a hyphen. -I keeps the scanned repository off the import path.
ENTRYPOINT ["python", "-I", "-u", "/opt/mcptrust/entrypoint.py"]
