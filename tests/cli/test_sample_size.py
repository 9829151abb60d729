import json

from typer.testing import CliRunner

import bothworlds as bw
from bothworlds.cli import app


def test_output_matches_function():
    arguments = "sample-size --baseline-rate 0.05 --relative-lift 0.2 --arm-count 3 --power 0.9"
    expected = bw.estimate_sample_size(0.05, 0.2, 3, power=0.9)
    assert CliRunner().invoke(app, arguments).stdout.startswith(f"{expected:,} visitors in total")
    result = json.loads(CliRunner().invoke(app, f"{arguments} --json").stdout)
    assert result == {"visitors": expected, "visitors_per_arm": expected / 3}
