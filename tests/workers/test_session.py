"""One run has one set of services, however its processes were started."""

import subprocess
import sys

from samples import REPOSITORY, break_stage, copy_test, write
from tools.evidence.editable import editable_triton

# Python 3.14 starts lit's workers in this way by default.
LIT = "import multiprocessing, lit.main; multiprocessing.set_start_method('forkserver'); lit.main.main()"


def test_lit_s_workers_share_the_services_when_they_are_not_forks(tmp_path):
    noted = tmp_path / "sessions"
    note = f"print(os.environ['TTLIT_SESSION'], file=open('{noted}', 'a'))"
    break_stage(editable_triton(tmp_path / "build"), "make_ptx", note)
    write(tmp_path, (REPOSITORY / "lit.cfg.py").read_text(), "suite/lit.cfg.py")
    lines = ("RUN: ttlit run %s", "PARAM: WARPS = 1, 2, 4, 8", "OPTIONS: num_warps=WARPS")
    write(tmp_path, copy_test(*lines), "suite/test.ttir")
    parameters = ["--param", f"triton={tmp_path / 'build'}", "--param", "device=none"]
    subprocess.run([sys.executable, "-c", LIT, "-v", "-j2", *parameters, tmp_path / "suite"], check=True)
    sessions = noted.read_text().split()
    assert (len(sessions), len(set(sessions))) == (4, 1)
