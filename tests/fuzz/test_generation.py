import os
import subprocess
import sys
from collections import Counter

import pytest

from samples import REPOSITORY
from ttlit.base.targets import parse_target
from ttlit.fuzz import corpus
from ttlit.fuzz.campaign import fuzzing_options
from ttlit.fuzz.generation import configuration
from ttlit.fuzz.generation.generator import generate, sketch
from ttlit.fuzz.judging import attempt
from ttlit.fuzz.mutation.mutator import MUTATIONS, mutate
from ttlit.fuzz.plan import Plan
from ttlit.running.options import Options
from ttlit.running.run import host_for

TARGETS = [pytest.param(parse_target(name), id=name) for name in ("sm_90", "sm_100", "gfx942")]


@pytest.mark.parametrize("target", TARGETS)
def test_all_of_the_configuration_is_reached(target):
    traits = {trait for seed in range(500) for trait in sketch(seed, target, (3, 9, 0)).traits}
    wanted = {name for name, feature in configuration.FEATURES.items() if feature.where(target)}
    wanted |= {f"theme={name}" for name, theme in configuration.THEMES.items() if theme.where(target)}
    assert wanted <= traits


def test_a_seed_gives_the_same_kernel_in_every_process():
    code = """
from ttlit.base.targets import parse_target
from ttlit.fuzz.generation.generator import sketch
import re, sys
for seed in sorted(range(60), reverse=sys.argv[1] == "1"):
    text, names = sketch(seed, parse_target("sm_100"), (3, 9, 0)).text, {}
    print(ascii(re.sub(r"%\\w+", lambda name: str(names.setdefault(name[0], len(names))), text)))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code, salt], env={**os.environ, "PYTHONHASHSEED": salt}
        )
        for salt in "12"
    )
    assert sorted(first.splitlines()) == sorted(second.splitlines())
    assert len(set(first.splitlines())) == 60


@pytest.mark.parametrize("triton", [None, pytest.param("3.6.0", marks=pytest.mark.releases)])
@pytest.mark.parametrize("target", TARGETS)
def test_triton_verifies_each_kernel(target, triton):
    compiler = host_for(Options(triton=triton)).compiler
    assert all("tt.func public @kernel" in generate(seed, target, compiler).text for seed in range(80))


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_are_defined_and_get_a_verdict(target):
    plan = Plan(1, target, fuzzing_options("auto", None))
    outcomes = Counter(attempt(plan, number, (), None).outcome for number in range(12))
    assert (outcomes["invalid"], outcomes["passed"] >= 10) == (0, True), outcomes


def test_each_mutation_applies_to_some_test_of_the_suite():
    host, target = host_for(Options("emu")), parse_target("sm_90")
    cases = corpus.to_mutate(
        [REPOSITORY / "ir_tests" / name for name in ("gemm", "reductions", "examples", "regressions")],
        host,
        target,
    )
    mutants = [mutate(seed, cases[seed * 7 % len(cases)], host) for seed in range(120)]
    traits = {trait for mutant in mutants if mutant for trait in mutant.traits}
    assert {f"mutation={each.name}" for each in MUTATIONS} <= traits
