import re
from pathlib import Path

import pytest

from samples import REPOSITORY, write
from ttlit.base.errors import Problem
from ttlit.compiler.model import Kernel, KernelParameter, Signature
from ttlit.header.parse import read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.result import Finding
from ttlit.running.run import host_for
from ttlit.running.trial import Trial


@pytest.fixture
def edited():
    """A file of the suite or of `kernels/`, with each old text replaced by the new one that follows it."""

    def edit(name, *changes):
        text = (
            REPOSITORY / "ir_tests" / name if "/" in name else Path(__file__).parent / "kernels" / name
        ).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            text, count = re.subn(old, new, text)
            assert count, old
        return text

    return edit


@pytest.fixture
def finding(tmp_path):
    """What is wrong with a test's last variant, or None. Triton only parses it, as it must for some forms."""
    options = Options(device="ir")
    host = host_for(options)

    def interpret(text):
        case = list_cases(read_test(write(tmp_path, text, "test.ttgir")), host)[-1]
        scope = Scope(case, host, 0)
        trial = Trial(scope, options)
        trial.lowered = [module := host.compiler.read_module(scope.ir())]
        assert module, host.compiler.parse_error(scope.ir())
        parameters = tuple(KernelParameter(each.type) for each in module.kernel.blocks[0].arguments)
        kernel = Kernel(
            Signature("k", parameters, 1), "k", {}, b"", host.triton.version, 4, 1, 0, 0, (0, 0), False, ()
        )
        try:
            problems = trial.judge([kernel], host.device_for(case.target))
        except Problem as problem:
            problems = [problem]
        assert problems or (trial.elements and not trial.undetermined)
        return Finding.of(problems[0]) if problems else None

    return interpret
