"""The fixtures of format 2 that are written from Python."""

import comte
from support import ROOT

FIXTURES = ROOT / "crates/comte/tests/fixtures/v2"
# For each program, some inputs and what its source gave for them.
EXPECTED = ROOT / "python/tests/format_2/expected.json"


def seeded_client(program):
    spec = program.client_spec()
    return comte.Client(spec, comte.ckks.SecretKey(spec.parameters, insecure_seed=3))
