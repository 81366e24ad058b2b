import pytest

from ttlit.commands import cli


@pytest.fixture
def command(capfd):
    """A command line in this process, where torch is already imported. Gives the status and the output."""

    def run(*arguments):
        status = cli.main(list(map(str, arguments)))
        return status, "".join(capfd.readouterr())

    return run
