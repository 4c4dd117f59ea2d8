"""What streamclust raises and warns with. A message gives the cause, then what to do."""

import sys

from streamclust.messages.message import Message
from streamclust.messages.redaction import redact_chain


class StreamclustError(ValueError):
    """A fault that the user can mend. The command line prints it as one line and exits with 2."""

    def __init__(self, message: Message | str = "") -> None:
        self.message = Message.of(message)
        super().__init__(self.message)
        redact_chain(sys.exception())  # which is about to become this one's cause or context


class OptionError(StreamclustError):
    """An option has a bad value, or options contradict each other."""


class InputError(StreamclustError):
    """The data cannot be read or clustered as it is."""


class NoRowsError(InputError):
    """A source is empty."""


class OutputError(StreamclustError):
    """A result cannot be written where it was asked for."""


class ModelFileError(StreamclustError):
    """A model file is missing, damaged, or from a newer release."""


class StreamclustWarning(UserWarning):
    """The result is valid, but probably not what was wanted."""

    def __init__(self, message: Message | str = "") -> None:
        self.message = Message.of(message)
        super().__init__(self.message)
