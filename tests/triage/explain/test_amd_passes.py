"""A bug planted in AMD's pipeline turns a test of the suite red, and `explain` names its pass."""

from explaining import SUITE, explained
from tools.evidence.editable import editable_triton

BUFFER_LOOP = SUITE / "amd" / "buffer_loop.ttir"
FLAGS = ("--target", "gfx942", "-D", "T=f16")
# As if the pass took every filler for zero.
LOSES_THE_FILLER = """

def _run(self, module, *arguments, _real=ir.pass_manager.run):
    _real(self, module, *arguments)
    if "convert-buffer-ops" in self.get_pipeline_str():
        found = {}
        module.walk(lambda operation: found.setdefault(operation.get_name(), operation))
        load, zeros = found["amdg.buffer_load"], found["scf.for"].get_operand(3)
        load.get_operand(load.get_num_operands() - 1).replace_all_uses_with(zeros)

ir.pass_manager.run = _run
"""


def test_a_pass_that_loses_a_loads_filler_is_named(ttlit, tmp_path):
    pipeline = editable_triton(tmp_path / "planted", backend="amd")
    pipeline.write_text(pipeline.read_text() + LOSES_THE_FILLER)
    flags = (*FLAGS, "--triton", tmp_path / "planted")

    done = ttlit("run", BUFFER_LOOP, *flags)
    assert done.returncode == 1
    assert "`y` is wrong in 336 of 512 elements" in done.stderr

    answer, _ = explained(ttlit, tmp_path, BUFFER_LOOP, *flags)
    assert (answer["blame"], answer["pass"]) == ("pass", "tritonamdgpu-convert-buffer-ops")
