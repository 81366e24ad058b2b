"""The guide's commands, as a new user would type them."""

import os
import re
import shutil
import subprocess

from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE


def test_the_guide_ends_in_a_committed_test(repository, tmp_path):
    guide = (repository / "docs/guides/writing-tests.md").read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", guide, re.M | re.S)
    shutil.copy(repository / "lit.cfg.py", tmp_path)
    setup = "git init -q; git config user.name test; git config user.email test@example.invalid\n"
    done = subprocess.run(
        ["bash", "-exc", setup + "".join(blocks) + "git grep -h -e EXPECT -e TOTAL HEAD"],
        cwd=tmp_path,
        env={**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, SESSION_VARIABLE: str(session_folder())},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Passed\s*: 2", done.stdout)
    for committed in ("EXPECT: y == x.amax(1)", "EXPECT: y == -x", "PTX-SM90-TOTAL-1: st.global.v4.b32"):
        assert committed in done.stdout
