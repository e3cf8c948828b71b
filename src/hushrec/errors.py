"""The errors that users can cause and cure. Anything else that is raised is a bug."""


class HushrecError(Exception):
    """A problem whose message names its cause and its cure."""


class InputError(HushrecError, ValueError):
    """A file, table or option cannot be used."""


class BudgetError(HushrecError):
    """The ledger cannot be used, or its cap refuses the run."""


class ProtocolError(HushrecError):
    """A message is refused, by this party or by the one that it was sent to."""


class NetworkError(HushrecError):
    """Another party cannot be reached, or an address cannot be listened on."""
