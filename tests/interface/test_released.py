"""What a user could rely on in each release still holds. Anything may be added."""

import json
from pathlib import Path

import pytest

from interface import survey
from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

RELEASES = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("released/*.json")}


def recorded(section):
    rows = [(release, *row) for release, found in RELEASES.items() for row in found[section].items()]
    return [pytest.param(name, then, id=f"{release}-{name}") for release, name, then in rows]


def without_additions(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


@pytest.mark.parametrize(("command", "then"), recorded("flags"))
def test_flags(command, then):
    now = survey.flags(command)
    assert without_additions(now, then) == then
    assert not [flag for flag in now.keys() - then.keys() if now[flag]["required"]]


@pytest.mark.parametrize(("name", "then"), recorded("uses"))
@pytest.mark.usefixtures("ttlit")  # for its warm workers
def test_uses(name, then):
    assert without_additions(survey.use(name, {SESSION_VARIABLE: str(session_folder())}), then) == then


def test_only_additions_are_overlooked():
    then = {"a": [{"b": 1}]}
    assert without_additions({"a": [{"b": 1, "c": 2}], "d": 3}, then) == then
    for now in ({}, {"a": []}, {"a": [{}]}, {"a": [{"b": 2}]}, {"a": [{"b": 1}, {"b": 1}]}):
        assert without_additions(now, then) != then
