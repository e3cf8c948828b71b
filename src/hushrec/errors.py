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


def malformed(error: Exception) -> str:
    """Why a message could not be parsed. One that is whole but has unknown parts is most likely a later version's."""
    is_unknown = "unknown field" in str(error) or "Invalid value" in str(error) or "Invalid enum" in str(error)
    cure = " It may be from a newer hushrec: upgrade this one." if is_unknown else ""
    cause = "".join(filter(str.isprintable, str(error)[:200]))  # it quotes the sender
    return f"is malformed: {cause}.{cure}"
