"""A disk and S3 behave alike."""

import pytest

from evaljob import storage


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path)


@pytest.mark.parametrize("size", [0, 5, 12_000_000])
def test_a_file_is_written_listed_copied_and_removed(folder, size):
    inner, content = f"{folder}/model=a b+%41é", b"x" * size
    storage.make_folder(inner)
    storage.write(f"{inner}/one.gz", content)
    storage.copy(f"{inner}/one.gz", f"{inner}/two")
    assert storage.read(f"{inner}/two") == content
    assert storage.entries(inner) == [storage.stat(f"{inner}/one.gz"), storage.stat(f"{inner}/two")]
    assert [(entry.path, entry.is_folder) for entry in storage.entries(folder)] == [(inner, True)]
    storage.remove_folder(inner)
    storage.remove_folder(inner)
    assert (storage.stat(inner), storage.entries(inner), storage.entries(folder)) == (None, [], [])


def test_a_failed_write_leaves_the_old_file(folder):
    def fail():
        with storage.create(f"{folder}/file") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    storage.write(f"{folder}/file", b"old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [storage.read(entry.path) for entry in storage.entries(folder)] == [b"old"]
