import numpy as np

from simstrata.utils import array_cache


def test_arrays_are_made_once_and_again_when_damaged_or_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMSTRATA_CACHE", str(tmp_path))
    made = []
    wanted = [np.arange(1000.0), np.eye(3, dtype=np.int32)]

    def get(key):
        found = array_cache.cached_arrays(__file__, key, lambda: made.append(key) or wanted)
        np.testing.assert_equal(found, wanted)

    get("a"), get("a")
    (file,) = (tmp_path / "arrays").iterdir()
    file.write_bytes(file.read_bytes()[:4000] + b"?" + file.read_bytes()[4001:])
    get("a"), get("a")
    assert made == ["a", "a"]
    monkeypatch.setattr(array_cache, "MAX_BYTES", 100)
    get("b")
    assert not file.exists()
