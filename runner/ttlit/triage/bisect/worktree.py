"""A git worktree of our own, in which commits are built and `git bisect` keeps its state."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ttlit.base.errors import BadTest, CannotJudge

# These would point git at the user's own checkout, as they do inside a hook.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTS}


def attempt_git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["git", "-C", str(folder), "-c", f"core.hooksPath={os.devnull}", *arguments],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise CannotJudge("`bisect commits` needs git; install it") from None


def git(folder: Path, *arguments: str) -> str:
    done = attempt_git(folder, *arguments)
    if done.returncode:
        raise CannotJudge(
            f"`git {' '.join(arguments)}` failed in {folder}\n{done.stdout}{done.stderr}".strip()
        )
    return done.stdout.strip()


def resolve_commit(repository: Path, flag: str, revision: str) -> str:
    if attempt_git(repository, "rev-parse", "--git-dir").returncode:
        raise BadTest(f"--repo {repository}: this is not a git repository")
    done = attempt_git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if done.returncode:
        raise BadTest(f"{flag} {revision}: {repository} has no such commit; fetch it, or name another")
    return done.stdout.strip()


class Worktree:
    def __init__(self, repository: Path, path: Path, commit: str) -> None:
        self.repository, self.path = repository, path
        self._checked_out = time.monotonic()
        if not (path / ".git").is_file() or attempt_git(path, "rev-parse", "HEAD").returncode:
            shutil.rmtree(path, ignore_errors=True)
            git(repository, "worktree", "add", "--force", "--force", "--detach", str(path), commit)
        # Only a killed run of ours can have left this.
        (path / git(path, "rev-parse", "--git-path", "index.lock")).unlink(missing_ok=True)

    def check_out(self, commit: str) -> None:
        """Untracked files stay, so that builds are incremental."""
        # Python takes a source of the same size and the same second for the one that it has cached.
        time.sleep(max(0.0, self._checked_out + 1 - time.monotonic()))
        git(self.path, "checkout", "--quiet", "--force", "--detach", commit)
        self._checked_out = time.monotonic()

    def build(self, command: str, log: Path) -> int:
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            output = open(log, "wb")  # noqa: SIM115
        except OSError as error:
            raise BadTest(f"cannot write {log}: {error.strerror}; choose another folder with -o") from None
        # In a session of its own, so that Ctrl-C is never taken for a failed build.
        with output:
            build = subprocess.Popen(
                command,
                shell=True,
                cwd=self.path,
                env=_environment() | {"PWD": str(self.path)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            return build.wait()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(build.pid, signal.SIGTERM)
            raise

    def remove(self) -> None:
        git(self.repository, "worktree", "remove", "--force", "--force", str(self.path))
