"""A launch that is too big is refused from an estimate, and not at its timeout."""

import pytest

from devices.interpreter.fragments import i32, run
from ttlit.base.errors import CannotJudge
from ttlit.devices.device import Conditions


def test_a_grid_that_cannot_end_in_time():
    with pytest.raises(CannotJudge, match=r"would take about \d+ s"):
        run("%y = arith.addi %x, %x : $x", grid=2**30, x=i32(1), y=i32(0))


def test_a_loop_that_cannot_end_in_time():
    body = """
        %one = arith.constant 1 : i32
        %many = arith.constant 2000000000 : i32
        %y = scf.for %i = %one to %many step %one iter_args(%sum = %x) -> $x : i32 {
          %next = arith.addi %sum, %x : $x
          scf.yield %next : $x
        }"""
    with pytest.raises(CannotJudge, match=r"would take about \d+ s"):
        run(body, x=i32(1), y=i32(0))


def test_work_that_would_outlast_the_patience_is_refused_well_within_the_timeout():
    with pytest.raises(CannotJudge, match=r"would take about \d+ s, past 5 s"):
        run(
            "%y = arith.addi %x, %x : $x",
            grid=2**24,
            conditions=Conditions(10**9, patience=5),
            x=i32(1),
            y=i32(0),
        )
