"""A request on its way from a format to the service, and what the seam does to it."""

from collections.abc import Callable, Mapping, Sequence

from gateway.model.errors import FieldPath
from gateway.model.events import RequestWarning
from gateway.model.job import Job
from gateway.model.messages import Message
from gateway.model.request import Request


class RequestContext:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.warnings: list[RequestWarning] = []
        self.wrappers: list[Callable[[Job], Job]] = []
        self._decoded_at: Sequence[int] = range(len(request.messages))
        self._named_a_model = request.model is not None

    def warn(self, field: str, message: str) -> None:
        self.warnings.append(RequestWarning(field=field, message=message))

    def replace_messages(self, replacements: Mapping[int, Sequence[Message]]) -> None:
        """The message at each of these positions gives way to any number of others."""
        if not replacements:
            return
        messages: list[Message] = []
        decoded_at: list[int] = []
        for position, message in enumerate(self.request.messages):
            replacement = replacements.get(position, [message])
            messages += replacement
            decoded_at += [self._decoded_at[position]] * len(replacement)
        self.request = self.request.model_copy(update={"messages": messages})
        self._decoded_at = decoded_at

    def as_decoded(self, field: FieldPath) -> FieldPath:
        """Where a field of the present request stood in the one that the format decoded."""
        match field:
            case ("messages", int(position), *rest) if position < len(self._decoded_at):
                return "messages", self._decoded_at[position], *rest
            case ("agent",) if self._named_a_model:
                return ("model",)
        return field
