# Pushing the tag vX.Y.Z publishes the image and adds one commit, off main, whose action.yml names that image by digest.
# vX.Y.Z and vX then move to that commit, so users' jobs pull the image while main keeps building from the Dockerfile.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: release

env:
  REGISTRY: ${{ vars.IMAGE_REGISTRY }}

jobs:
  build:
    name: Build the image for ${{ matrix.arch }}
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write # push the image
    steps:
      - name: Check that the registry is named
        run: |
          if [ -z "$REGISTRY" ]; then
            echo "::error::Set the repository variable IMAGE_REGISTRY to the host of GitHub's container registry, then re-run."
            exit 1
          fi
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: grep -Fx "VERSION = \"${GITHUB_REF_NAME#v}\"" mcptrust/version.py
      - uses: docker/login-action@dbcb813823bdd20940b903addbd779551569679f # v4.6.0
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build, scan this repository with it, and push
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-$ARCH"
          docker build --pull --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" -t "$image" .
          docker run --rm --network none -v "$PWD:/github/workspace" -w /github/workspace "$image"
          docker push "$image"

  release:
    name: Point the tags at the image
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # move the tags
      packages: write # push the image's index
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: true # git push, below
      - uses: docker/login-action@dbcb813823bdd20940b903addbd779551569679f # v4.6.0
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the architectures
        id: image
        run: |
          name="$REGISTRY/${GITHUB_REPOSITORY,,}"
          tag="$name:$GITHUB_REF_NAME"
          docker buildx imagetools create -t "$tag" "$tag-amd64" "$tag-arm64"
          digest=$(docker buildx imagetools inspect "$tag" --format '{{json .Manifest}}' | jq -er .digest)
          echo "pinned=$name@$digest" >> "$GITHUB_OUTPUT"
          # Users pull without credentials. Stop here while the package is still private.
          docker logout "$REGISTRY"
          docker buildx imagetools inspect "$name@$digest"
      - name: Move the tags
        env:
          IMAGE: ${{ steps.image.outputs.pinned }}
        run: |
          grep -Eqx '[a-z0-9.:/_-]+@sha256:[0-9a-f]{64}' <<< "$IMAGE"
          sed -i "s|^  image: Dockerfile\$|  image: docker://$IMAGE|" action.yml
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m "Release $GITHUB_REF_NAME" action.yml
          git push --atomic --force origin "HEAD:refs/tags/$GITHUB_REF_NAME" "HEAD:refs/tags/${GITHUB_REF_NAME%%.*}"
