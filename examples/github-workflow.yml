# Checks lro.toml, and the tool list that hosts get from it, with no secrets and no servers.
# After a change that is meant, commit both files that this writes:
#   lro tools --record lro-upstreams.json --json > lro-tools.json
name: lro
on: [pull_request]
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # Set the repository variable LRO_GIT to the address that you install lro from.
      - run: cargo install --locked --git "$LRO_GIT" lro
        env:
          LRO_GIT: ${{ vars.LRO_GIT }}
      - run: lro validate --strict
      - run: lro tools --from lro-upstreams.json --check lro-tools.json
