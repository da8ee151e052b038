#!/bin/sh
# Stands in for node, npm, npx, git, uv and uvx until one is first used. It then unpacks them all, which needs root.
set -e
if [ ! -d /opt/runtimes ]; then
  scratch=$(mktemp -d /opt/runtimes.XXXXXX)
  tar -I /opt/packed/bin/zstd -xf /opt/packed/runtimes.tar.zst -C "$scratch"
  mv -T "$scratch" /opt/runtimes || rm -rf "$scratch"
fi
exec "/opt/runtimes/bin/${0##*/}" "$@"
