import pytest

from symfeat._fit import factorisation


@pytest.fixture(autouse=True)
def gram_from_a_thousand_rows(monkeypatch):
    """So few rows then try the Gram matrix even with few terms, and mpmath can check every way to a factorisation."""
    monkeypatch.setattr(factorisation, "_QUICK_QR", 0)
