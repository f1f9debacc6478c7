import pytest

import sitcalc


@pytest.fixture
def read(tmp_path):
    """Read a system from text."""

    def read(text, suffix, **options):
        path = tmp_path / f"model{suffix}"
        path.write_bytes(text.encode())
        return sitcalc.read_system(path, **options)

    return read


@pytest.fixture
def reread(tmp_path):
    def reread(system, suffix):
        system.write(tmp_path / f"copy{suffix}")
        return sitcalc.read_system(tmp_path / f"copy{suffix}")

    return reread
