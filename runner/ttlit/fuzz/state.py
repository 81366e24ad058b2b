"""What a folder of findings remembers, so that a campaign can resume and shards can merge."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically

NAME = "campaign.json"
_FORMAT = 1


@dataclass
class Filed:
    file: str  # its name in the folder, or the path of the test that marks it already
    kind: str
    sentence: str
    pass_name: str | None = None
    operation: str | None = None
    releases: list[str] = field(default_factory=list)  # that fail
    operations: int = 0


@dataclass
class Progress:
    """Of one command: a seed, a target, a Triton, a corpus and a shard."""

    position: int = 0  # of the first kernel that is not yet counted
    seconds: float = 0.0
    outcomes: dict[str, int] = field(default_factory=dict)
    hits: dict[str, int] = field(default_factory=dict)  # by the key of a cause
    reasons: dict[str, int] = field(default_factory=dict)  # of the kernels that got no verdict
    aliases: dict[str, str] = field(default_factory=dict)  # first signs of a failure, and the key they led to
    known: dict[str, Filed] | None = None  # once the marked tests have been run
    history: list[tuple[list[str], str]] = field(default_factory=list)  # of the latest kernels
    avoided: dict[str, list[list[str]]] = field(default_factory=dict)  # in this round, and the next

    @property
    def tried(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome != "skipped")


@dataclass
class State:
    folder: Path
    filed: dict[str, Filed] = field(default_factory=dict)  # by the key of a cause
    runs: dict[str, Progress] = field(default_factory=dict)

    @staticmethod
    def read(folder: Path) -> State:
        if not (path := folder / NAME).exists():
            return State(folder)
        try:
            stored = json.loads(path.read_text())
            if stored["format"] > _FORMAT:
                raise BadTest(f"a newer ttlit wrote {path}; upgrade ttlit, or name another folder")
            runs = {key: Progress(**each) for key, each in stored["runs"].items()}
            for run in (run for run in runs.values() if run.known):
                run.known = {key: Filed(**each) for key, each in vars(run)["known"].items()}
            filed = {key: Filed(**each) for key, each in stored["filed"].items()}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise BadTest(
                f"cannot read {path}: {error}; remove it to start again beside its findings"
            ) from None
        return State(
            folder, {key: each for key, each in filed.items() if (folder / each.file).exists()}, runs
        )

    def retire(self, key: str) -> None:
        """Frees the key for another finding. Earlier runs keep their counts of this one."""
        own = f"{key}:{self.filed[key].file}"
        self.filed[own] = self.filed.pop(key)
        for run in (run for run in self.runs.values() if key in run.hits):
            run.hits[own] = run.hits.pop(key)
            run.aliases = {sign: own if each == key else each for sign, each in run.aliases.items()} | {
                key: own
            }

    def write(self) -> None:
        filed, runs = ({key: asdict(each) for key, each in part.items()} for part in (self.filed, self.runs))
        write_atomically(self.folder / NAME, json.dumps({"format": _FORMAT, "filed": filed, "runs": runs}))


def bump(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1


def total(runs: list[Progress]) -> Progress:
    def summed(name: str) -> dict[str, int]:
        return dict(sum((Counter(getattr(run, name)) for run in runs), Counter[str]()))

    return Progress(
        seconds=sum(run.seconds for run in runs),
        outcomes=summed("outcomes"),
        hits=summed("hits"),
        reasons=summed("reasons"),
        known={key: each for run in runs for key, each in (run.known or {}).items()},
    )
