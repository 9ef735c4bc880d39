import pytest

from pcabench import InputError
from pcabench.io.outputs import refuse_existing, replacing, unused, write_text


def test_nothing_is_replaced_unasked(tmp_path):
    write_text(path := tmp_path / "new/a.txt", "é\r\n")
    assert path.read_bytes() == "é\r\n".encode()
    refuse_existing(None, tmp_path / "b.txt", overwrite=False)
    refuse_existing(path, overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        refuse_existing(path, overwrite=False)
    with pytest.raises(InputError, match="is a folder"):
        refuse_existing(tmp_path, overwrite=True)
    assert unused(path).name == "a-2.txt"


def test_an_interrupted_write_leaves_the_old_file_and_no_scraps(tmp_path):
    def interrupted():
        with replacing(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    write_text(path := tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(left.name, left.read_text()) for left in tmp_path.iterdir()] == [("a.txt", "old")]
