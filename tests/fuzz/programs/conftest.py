import json
from pathlib import Path

import pytest


@pytest.fixture
def endings(ttlit, tmp_path):
    """Runs programs under capture, with these flags. One that ends well gives an empty string."""

    def run(texts, *flags):
        paths = [tmp_path / f"program{number}.py" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        each = Path(__file__).with_name("each.py")
        ended = ttlit("capture", "-o", tmp_path / "captured", "--kernel", "none", *flags, each, *paths)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout.splitlines()[-1])

    return run
