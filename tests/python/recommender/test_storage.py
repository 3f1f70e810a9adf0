import shutil

import pytest

from tilewright.recommender import storage

DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "one bit": lambda data: data[:-12] + bytes([data[-12] ^ 1]) + data[-11:],
    "another file": lambda data: b"[1, 2]",
}
LOADERS = {
    storage.WEIGHTS: storage.load_model,
    storage.DESCRIPTION: storage.load_model,
    storage.CHECKPOINT: storage.load_checkpoint,
}


@pytest.fixture
def folder(ring_model, tmp_path):
    return shutil.copytree(ring_model, tmp_path / "copy")


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", LOADERS)
def test_a_damaged_file_is_named(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(ValueError, match=f"{name}.* is damaged"):
        LOADERS[name](folder)


@pytest.mark.parametrize("name", [storage.DESCRIPTION, storage.CHECKPOINT])
def test_a_newer_format_is_refused(folder, name, monkeypatch):
    trained, checkpoint = storage.load_model(folder), storage.load_checkpoint(folder)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 2)
        storage.save_model(folder, trained)
        storage.save_checkpoint(folder, checkpoint)
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        LOADERS[name](folder)


def test_an_absurd_size_is_refused_before_it_is_allocated(folder):
    path = folder / storage.DESCRIPTION
    path.write_text(path.read_text().replace('"embedding_dim": 50', f'"embedding_dim": {10**12}'))
    with pytest.raises(ValueError, match="checksum"):
        storage.load_model(folder)


def test_missing_files_are_named(folder):
    (folder / storage.WEIGHTS).unlink()
    with pytest.raises(ValueError, match=r"model\.safetensors is missing"):
        storage.load_model(folder)
    with pytest.raises(ValueError, match=r"holds no model\.json"):
        storage.load_model(folder.parent)
