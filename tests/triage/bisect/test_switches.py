from ttlit.base.targets import TARGETS
from ttlit.header.model import Case
from ttlit.header.parse import parse_test
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.triage.probe import LLVM_OFF, PTXAS_OFF

# Only LLVM's optimizer knows that the result is x & y.
KERNEL = """
tt.func public @k(%p: !tt.ptr<i32>, %x: i32, %y: i32) {
  %either = arith.ori %x, %y : i32
  %one = arith.xori %x, %y : i32
  %both = arith.subi %either, %one : i32
  tt.store %p, %both : !tt.ptr<i32>
  tt.return
}
"""


def test_each_optimizer_really_goes_off(tmp_path):
    case = Case(parse_test(KERNEL, tmp_path / "k.ttir"), TARGETS["sm_90"])
    plain, no_llvm, no_ptxas = (
        run_isolated(case, Options("none", keep=True, compiler_environment=variables)).kernel
        for variables in ((), LLVM_OFF, PTXAS_OFF)
    )
    assert "xor i32" not in plain.stages["llir"]
    assert "xor i32" in no_llvm.stages["llir"]
    assert len(no_ptxas.cubin) > len(plain.cubin)
