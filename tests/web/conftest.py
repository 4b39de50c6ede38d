import pytest


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """The grasp file. Each test starts with none, and with no gripper left where another put it."""
    monkeypatch.setenv("SIMSTRATA_GRASPS", str(tmp_path / "saved.json"))
    monkeypatch.setattr("simstrata.grasps.editor.cache_root", lambda: tmp_path / "cache")
    return tmp_path / "saved.json"
