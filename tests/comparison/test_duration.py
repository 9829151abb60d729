import importlib

import pytest

import bothworlds as bw


@pytest.mark.parametrize(
    ("options", "is_printed"),
    [({"rounds": 10**10}, True), ({"rounds": 10**10, "progress": False}, False), ({}, False)],
)
def test_long_duration_is_printed_before_the_simulation(options, is_printed, capsys, monkeypatch):
    def raise_interrupt(*arguments, **options):
        raise InterruptedError

    module = importlib.import_module("bothworlds.comparison.compare")
    monkeypatch.setattr(module, "run_simulations", raise_interrupt)
    with pytest.raises(InterruptedError):
        bw.compare(**options)
    assert ("will take roughly" in capsys.readouterr().err) == is_printed
