import pytest


@pytest.fixture(scope="session")
def grasp_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def own_grasps(tmp_path, monkeypatch, grasp_cache):
    """Each test starts with no saved grasps. Generated ones are shared, but never with the user."""
    monkeypatch.setenv("SIMSTRATA_GRASPS", str(tmp_path / "saved.json"))
    monkeypatch.setattr("simstrata.grasps.library.cache_root", lambda: grasp_cache)
