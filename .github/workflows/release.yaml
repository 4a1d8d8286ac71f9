name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  publish:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      CHART: deploy/helm/nodesonde
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - name: Check the registry and the tag
        run: |
          version=$(helm show chart "$CHART" | sed -n 's/^version: //p')
          if [ -z "$REGISTRY" ]; then
            echo "::error::Set the repository variable REGISTRY to HOST/PATH."
            exit 1
          fi
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, and the version is $version."
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in
        env:
          USERNAME: ${{ vars.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          printenv PASSWORD | docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
          printenv PASSWORD | helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
      - name: Push the image
        run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$REGISTRY/nodesonde:$VERSION" --push .
      - name: Push the chart, set to that image
        run: |
          sed -i "s|repository: localhost/nodesonde|repository: $REGISTRY/nodesonde|" "$CHART/values.yaml"
          helm package "$CHART"
          helm push "nodesonde-$VERSION.tgz" "oci://$REGISTRY/charts"
