import pytest


@pytest.fixture
def evaluate(command, tmp_path):
    def run(*overrides, name="out"):
        command("evaluate", f"output_dir={tmp_path / name}", *overrides)
        return tmp_path / name

    return run
