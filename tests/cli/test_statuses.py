"""The exit statuses that no ordinary run gives."""

from tvmscript_tx.cli.output import Status


def test_they_have_their_documented_numbers():
    assert (Status.BUG, Status.INTERRUPTED, Status.CLOSED_PIPE) == (3, 130, 141)
