"""What a captured program gets when ttlit stops a piece of its work."""

from __future__ import annotations

from ttlit.capture.ledger import Ledger


class LaunchError(RuntimeError):
    """A GPU's errors are RuntimeErrors too."""


def refuse(ledger: Ledger, message: str) -> LaunchError:
    ledger.tell("refused", message)
    return LaunchError(f"{message}\nthis is a limit of ttlit, and says nothing of the kernel")
