import os
import queue
import signal
import subprocess
import threading

import numpy as np
import safetensors.numpy

from samples import break_stage, copy_test, crash_test, write
from tools.evidence.editable import editable_triton


def test_dump_keeps_stages_passes_and_buffers(ttlit, tmp_path):
    path = write(tmp_path, copy_test("PARAM: K = 1, 2", x="arange(64.0)", expect="y == x * K"))
    done = ttlit("run", path, "--device", "emu", "--target", "sm_90", "-j1", "--dump", tmp_path / "d")
    assert (done.returncode, done.stdout) == (1, "")
    for factor in (1, 2):
        folder = tmp_path / "d" / f"test.sm_90,K={factor}"
        for stage, words in (("ttir", "tt.store"), ("ttgir", "#ttg."), ("llir", "define"), ("ptx", ".entry")):
            assert words in (folder / f"kernel.{stage}").read_text()
        first, second, *rest = sorted((folder / "passes").iterdir())
        assert "#ttg." not in first.read_text() and "#ttg." in second.read_text()
        assert "llvm.func" in rest[-1].read_text()
        actual, expected = (
            safetensors.numpy.load_file(folder / f"{n}.safetensors") for n in ("actual", "expected")
        )
        assert np.array_equal(actual["y"], np.arange(64))
        assert np.array_equal(expected["y"], np.arange(64) * factor)


def test_dump_of_a_crash_replaces_the_earlier_one(ttlit, tmp_path):
    folder = tmp_path / "d" / "test.sm_90"
    earlier, notes = write(folder, "stale", "kernel.ptx"), write(folder, "mine", "notes.txt")
    done = ttlit("run", write(tmp_path, crash_test()), "--device", "none", "--dump", tmp_path / "d")
    assert done.returncode == 1 and not earlier.exists() and notes.exists()
    last = max((folder / "passes").iterdir())
    assert last.name.endswith("warp-specialization.failed-on.mlir") and "tt.dot" not in last.read_text()
    assert "mlir_reproducer" in (folder / "compiler.log").read_text()


def test_watch_reruns_on_each_kind_of_change(tmp_path):
    pipeline = editable_triton(tmp_path / "build")
    np.save(tmp_path / "x.npy", np.ones(64, np.float32))
    path = write(tmp_path, text := copy_test(x='load("x.npy")', expect="y == 1"))
    command = ["ttlit", "run", "--watch", "--device", "emu", "--triton", tmp_path / "build", path]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    lines = queue.Queue()
    reader = threading.Thread(target=lambda: [lines.put(line) for line in process.stderr], daemon=True)
    reader.start()

    def next_run():
        return "".join(iter(lambda: lines.get(timeout=300), "ttlit: watching for changes; Ctrl-C ends\n"))

    try:
        assert "passed" in next_run()
        np.save(tmp_path / "x.npy", np.full(64, 2, np.float32))
        assert "mismatch" in next_run()
        path.write_text(text.replace("y == 1", "y =="))
        assert ":5: error" in next_run()
        os.replace(write(tmp_path, text.replace("y == 1", "y == 2"), "draft"), path)
        assert "passed" in next_run()
        break_stage(pipeline, "make_llir", "raise RuntimeError('edited')")
        assert "edited" in next_run()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        reader.join(60)
        assert list(lines.queue) == ["ttlit: interrupted\n"]
    finally:
        process.kill()
