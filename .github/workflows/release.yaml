# A tag such as v0.3.0 builds and publishes that release. scripts/package does the building.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  # The container registry of the GitHub that this runs on.
  REGISTRY: ghcr.io

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        run: |
          version=$(scripts/package version)
          if [ "v$version" != "$GITHUB_REF_NAME" ]; then
            echo "::error::Cargo.toml has the version $version, so the tag must be v$version"
            exit 1
          fi
          printf '%s\n' "version=$version" "image=$REGISTRY/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  build:
    needs: names
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: ${{ needs.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - run: scripts/package --repository "$IMAGE" archive
      - if: runner.os == 'Linux'
        run: |
          scripts/package --repository "$IMAGE" deb image
          mv dist/zonelet-image.tar "dist/image-$(dpkg --print-architecture).tar"
      - name: See that the binary answers
        run: |
          dist/zonelet serve &
          dist/zonelet wait app.10.0.0.1.nip.io --value 10.0.0.1
          kill $!
          rm dist/zonelet
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    needs: [names, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - name: Give the crate this repository's address
        run: |
          sed -i "/^license = /a repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" Cargo.toml
      - run: scripts/package --repository "$IMAGE" chart crate checksums
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for architecture in amd64 arm64; do
            docker load --input "dist/image-$architecture.tar"
            docker tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-$architecture"
            docker push "$IMAGE:$VERSION-$architecture"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
          helm push "dist/zonelet-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v version="$VERSION" '/^## /{ is_wanted = $2 == version; next } is_wanted' CHANGELOG.md >dist/notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file dist/notes.md dist/zonelet* dist/SHA256SUMS
      - name: Publish the crate, if the repository has a token for that
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: |
          [ -z "$CARGO_REGISTRY_TOKEN" ] || cargo publish --locked --allow-dirty
