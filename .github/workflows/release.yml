name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  release:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          # The release notes list the commits since the last tag.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - run: make release
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Attach the krew manifest
        run: gh release upload "$GITHUB_REF_NAME" dist/krew/ops.yaml
        env:
          GH_TOKEN: ${{ github.token }}
