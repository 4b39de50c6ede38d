import pytest


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Each test starts with nothing installed and no object cached, and cannot reach a real server."""
    monkeypatch.setenv("SIMSTRATA_DATA", str(tmp_path / "user data"))
    monkeypatch.setattr("simstrata.assets.objects.store.cache_root", lambda: tmp_path / "cache")
    for setting in ("SIMSTRATA_YCB_URL", "SIMSTRATA_ROBOTWIN_URL"):
        monkeypatch.setenv(setting, "unset://")
