"""One exception for each of TensorFlow's status codes, under the names that `tf.errors` has."""

import enum


class Code(enum.IntEnum):
    """The numbers are those of `TF_Code`."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """The base of every failure that Millrace reports."""

    code: Code


class CancelledError(Error):
    """The run was stopped."""

    code = Code.CANCELLED


class UnknownError(Error):
    """A failure that has no other code."""

    code = Code.UNKNOWN


class InvalidArgumentError(Error, ValueError):
    """A wrong name, shape, dtype or value, or a model that is not well formed."""

    code = Code.INVALID_ARGUMENT


class DeadlineExceededError(Error):
    """The time allowed has passed."""

    code = Code.DEADLINE_EXCEEDED


class NotFoundError(Error):
    """There is no such model, file, signature or tensor."""

    code = Code.NOT_FOUND


class AlreadyExistsError(Error):
    """The file or resource that was to be made is there already."""

    code = Code.ALREADY_EXISTS


class PermissionDeniedError(Error):
    """The system refused, or the model reached for a file that is not its own."""

    code = Code.PERMISSION_DENIED


class ResourceExhaustedError(Error):
    """There is not enough memory or disk."""

    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    """Something is not ready, such as a variable that has no value."""

    code = Code.FAILED_PRECONDITION


class AbortedError(Error):
    """The work clashed with other work."""

    code = Code.ABORTED


class OutOfRangeError(Error):
    """A dataset or a file has ended."""

    code = Code.OUT_OF_RANGE


class UnimplementedError(Error, NotImplementedError):
    """Millrace lacks that form of an op, or that dtype."""

    code = Code.UNIMPLEMENTED


class InternalError(Error):
    """A fault in Millrace."""

    code = Code.INTERNAL


class UnavailableError(Error):
    """A module or a device cannot be reached."""

    code = Code.UNAVAILABLE


class DataLossError(Error):
    """A file is damaged."""

    code = Code.DATA_LOSS


class UnauthenticatedError(Error):
    """The caller is not known."""

    code = Code.UNAUTHENTICATED


_CLASSES = {int(kind.code): kind for kind in Error.__subclasses__()}


def _class_of(code: int) -> type[Error]:
    return _CLASSES.get(code, UnknownError)
