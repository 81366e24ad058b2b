"""A real repository, made from the installed Triton, in which one commit breaks the Python pipeline."""

import os
import signal
import subprocess
import time

import pytest

from planted import FLIP, WRONG_XOR, rewriting_ptx
from tools.evidence.editable import editable_triton

# The build makes python/triton, where a source checkout has it, and notes which commit it built.
BUILD = 'git rev-parse HEAD >> "$BUILDS" && sh build.sh'
WORKS, BROKEN = "mkdir -p python && ln -sfn ../source/triton python/triton\n", "exit 3\n"


class Repository:
    def __init__(self, folder):
        self.path = folder / "repository"
        self.pipeline = editable_triton(self.path / "source")
        self.builds = folder / "builds"
        self.environment = {"BUILDS": str(self.builds), "TTLIT_CACHE": str(folder / "cache")}
        (folder / "flip.ttir").write_text(FLIP)
        self.git("init", "--quiet")
        self.first = self.commit("Start", build=WORKS)

    def git(self, *arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@invalid", "-c", "commit.gpgsign=false"]
        command = ["git", "-C", self.path, *settings, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, subject, edit=lambda text: text, build=None):
        self.pipeline.write_text(edit(self.pipeline.read_text()))
        if build:
            (self.path / "build.sh").write_text(build)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def arguments(self, build=BUILD):
        flags = ["--repo", self.path, "--good", self.first, "--bad", "HEAD", "--build", build]
        return ["commits", "flip.ttir", *flags, "--device", "emu"]

    def built(self):
        return self.builds.read_text().split() if self.builds.exists() else []


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


def drop_coalescing(text):
    assert "passes.ttgpuir.add_coalesce(pm)" in text
    return text.replace("passes.ttgpuir.add_coalesce(pm)", "pass")


def test_an_interrupted_bisection_resumes_and_finds_the_commit(bisect, repo, tmp_path):
    repo.commit("Harmless")
    unbuilt = repo.commit("Break the build", build=BROKEN)
    repo.commit("Mend the build", build=WORKS)
    culprit = repo.commit("Drop a `pass`", drop_coalescing)
    repo.commit("Later")
    repo.pipeline.write_text("# the user's unsaved work\n")
    state = [repo.git(*words) for words in (["status", "--short"], ["rev-parse", "HEAD"], ["for-each-ref"])]

    # The third build waits, so that the signal comes in the middle of it.
    build = f'{BUILD}; s=$?; if [ "$(wc -l < "$BUILDS")" = 3 ]; then sleep 600; fi; exit $s'
    command = ["ttlit", "bisect", *map(str, repo.arguments(build))]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | repo.environment) as first:
        while len(repo.built()) < 3 and first.poll() is None:
            time.sleep(0.05)
        time.sleep(0.3)
        first.send_signal(signal.SIGTERM)
    assert first.returncode == 130

    done = bisect(*repo.arguments(build), env=repo.environment)
    assert (done.returncode, done.facts["commit"]) == (0, culprit), done.stderr
    assert "`` Drop a `pass` ``" in done.stdout
    assert {row["commit"]: row["verdict"] for row in done.facts["results"]}[unbuilt] == "skip"
    assert repo.built().count(repo.first) == 1

    assert state == [
        repo.git(*words) for words in (["status", "--short"], ["rev-parse", "HEAD"], ["for-each-ref"])
    ]
    assert repo.pipeline.read_text() == "# the user's unsaved work\n"
    assert len(repo.git("worktree", "list").split("\n")) == 1


def test_commits_that_cannot_be_judged_leave_a_range_and_no_answer(bisect, repo):
    crashing = repo.commit("Fail otherwise", lambda text: text + rewriting_ptx("1 / 0"))
    last = repo.commit("Miscompile", lambda text: text.replace("1 / 0", WRONG_XOR))
    done = bisect(*repo.arguments(), env=repo.environment)
    assert (done.returncode, done.facts["commit"], done.facts["suspects"]) == (1, None, [last, crashing])
    assert "fails differently" in done.stderr


def test_repeat_catches_a_flaky_compiler(bisect, repo, tmp_path):
    counter = tmp_path / "compiles"
    counter.touch()
    every_third = (
        f"open({str(counter)!r}, 'ab', 0).write(b'.') and os.path.getsize({str(counter)!r}) % 3 == 0"
    )
    flaky = repo.commit("Flaky", lambda text: text + rewriting_ptx(f"{WRONG_XOR} if {every_third} else ptx"))

    once = bisect(*repo.arguments(), env=repo.environment)
    assert (once.returncode, once.facts["commit"]) == (1, None)
    assert "try --repeat" in once.stderr
    assert bisect(*repo.arguments(), "--repeat", 3, env=repo.environment).facts["commit"] == flaky


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--good", "nowhere"], "no such commit"),
        (["--good", "HEAD"], "is not after --good"),
        (["--repo", "/"], "not a git repository"),
    ],
)
def test_usage_errors(bisect, repo, flags, message):
    done = bisect(*repo.arguments(), *flags, env=repo.environment)
    assert done.returncode == 2
    assert message in done.stderr
    assert not repo.built()
