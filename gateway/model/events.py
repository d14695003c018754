"""The events that clients receive, in the shape they have on the wire.

They are plain dicts, so that a token costs one allocation and one `dumps`. The OpenAPI document is
derived from these types, and `event_kinds.py` says how each kind is treated on its way to a client.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic refuses typing.TypedDict before Python 3.12

from gateway.util.jsonio import JsonObject

FinishReason = Literal[
    "stop", "tool_calls", "length", "content_filter", "pause", "cancelled", "approval", "other"
]
DocumentUnit = Literal["character", "page", "block"]
RecoveryCause = Literal["deploy", "crash", "provider"]


class Usage(TypedDict):
    """Token counts. `input` includes cached tokens and `output` includes reasoning."""

    input: int
    output: int
    total: int
    cachedTokens: NotRequired[int]
    cacheWriteTokens: NotRequired[int]
    reasoningTokens: NotRequired[int]
    providerToolUses: NotRequired[dict[str, int]]  # by the name in `provider-tool` events
    costUsd: NotRequired[float]
    estimated: NotRequired[bool]


class WholeCall(TypedDict):
    id: str
    name: str
    input: JsonObject
    providerMetadata: NotRequired[JsonObject]


class InvalidCall(TypedDict):
    id: str
    name: str
    arguments: str
    reason: str


class Turn(TypedDict):
    """An assistant turn, ready to append to `messages`."""

    role: Literal["assistant"]
    content: str
    toolCalls: NotRequired[list[WholeCall]]
    blocks: NotRequired[JsonObject]


class ToolResult(TypedDict):
    role: Literal["tool"]
    callId: str
    content: str | list[JsonObject]
    isError: NotRequired[bool]


class Notice(TypedDict):
    """Tells a model of an invalid call that its signed turn has no place for."""

    role: Literal["user"]
    content: str


NewMessage = Turn | ToolResult | Notice


class FailedAttempt(TypedDict):
    provider: str
    model: str
    code: str
    status: NotRequired[int]
    usage: NotRequired[Usage]


class RequestWarning(TypedDict):
    """A hint in the request that the model could not be sent as it was."""

    field: str
    message: str


class Failure(TypedDict):
    code: str
    message: str
    retryable: bool
    status: NotRequired[int]
    retryAfterSeconds: NotRequired[float]
    provider: NotRequired[str]
    usage: NotRequired[Usage]
    totalUsage: NotRequired[Usage]
    attempts: NotRequired[list[FailedAttempt]]
    warnings: NotRequired[list[RequestWarning]]


class Start(TypedDict):
    type: Literal["start"]
    id: str


class Delta(TypedDict):
    type: Literal["delta"]
    content: str


class ReasoningDelta(TypedDict):
    type: Literal["reasoning"]
    delta: str


class PassthroughBlock(TypedDict):
    """A content block in Claude's own form. Only a request in the Messages format leads to it."""

    type: Literal["passthrough"]
    block: JsonObject


class Phase(TypedDict):
    """OpenAI's label for the message that the next text opens. Only the Responses format has it."""

    type: Literal["phase"]
    phase: str


class ToolArgs(TypedDict):
    type: Literal["tool-args"]
    callId: str
    name: str
    delta: str


class RunningUsage(TypedDict):
    type: Literal["usage"]
    usage: Usage


class Source(TypedDict):
    id: str
    url: NotRequired[str]
    title: NotRequired[str]


class DocumentLocation(TypedDict):
    """Where a quote stands in one of the request's documents, which count from 0."""

    document: int
    unit: DocumentUnit
    start: int
    end: int


class Citation(TypedDict):
    """A source's support for a span of the answer, which is counted in UTF-16 units."""

    sourceId: str
    start: int
    end: int
    quote: NotRequired[str]
    location: NotRequired[DocumentLocation]


class ProviderToolUse(TypedDict):
    id: str
    name: str
    status: Literal["running", "done", "failed"]
    input: NotRequired[Any]
    output: NotRequired[Any]


class File(TypedDict):
    id: str
    mediaType: str
    data: NotRequired[str]
    url: NotRequired[str]


class SourceEvent(Source):
    type: Literal["source"]


class CitationEvent(Citation):
    type: Literal["citation"]


class ProviderToolEvent(ProviderToolUse):
    type: Literal["provider-tool"]


class FileEvent(File):
    type: Literal["file"]


class ToolCallEvent(WholeCall):
    type: Literal["tool-call"]


class Reset(TypedDict):
    """The attempt failed and another follows, so all content so far is void."""

    type: Literal["reset"]
    error: Failure


class Recovered(TypedDict):
    """The answer was interrupted, and what follows continues its text.

    Every call that has had `tool-args` but no `tool-call` is withdrawn. Its id is not used again.
    """

    type: Literal["recovered"]
    cause: RecoveryCause


class InvalidObject(TypedDict):
    """Why an answer does not satisfy the request's `responseSchema`."""

    reason: str


class Artifacts(TypedDict, total=False):
    """What an answer has besides its text and calls."""

    sources: list[Source]
    citations: list[Citation]
    files: list[File]


class Done(Artifacts):
    type: Literal["done"]
    finishReason: FinishReason
    rawFinishReason: str | None
    stopSequence: NotRequired[str]  # the one of `stop` that ended the answer, where that is known
    usage: Usage | None
    totalUsage: NotRequired[Usage]  # the sum of every attempt, if there were several
    provider: str
    model: str
    responseModel: NotRequired[str]
    message: Turn
    object: NotRequired[Any]  # with `responseSchema`: the answer, parsed and checked
    invalidObject: NotRequired[InvalidObject]
    invalidToolCalls: NotRequired[list[InvalidCall]]
    attempts: NotRequired[list[FailedAttempt]]
    warnings: NotRequired[list[RequestWarning]]


class Error(Failure):
    type: Literal["error"]


class _OfRun(TypedDict):
    runId: str
    rootRunId: str


class _OfTrip(_OfRun):
    tripIndex: int


class _OfCall(_OfTrip):
    callId: str
    name: str


class AgentStarting(_OfRun):
    type: Literal["agent.starting"]
    agent: str
    parentRunId: NotRequired[str]
    callId: NotRequired[str]  # with `parentRunId`: the call that a nested run answers


class TripStarted(_OfTrip):
    type: Literal["agent.trip.started"]


class TripDelta(_OfTrip):
    type: Literal["agent.trip.streaming", "agent.trip.reasoning"]
    delta: str


class TripUsage(_OfTrip):
    type: Literal["agent.trip.usage"]
    usage: Usage


class TripSource(_OfTrip, Source):
    type: Literal["agent.trip.source"]


class TripCitation(_OfTrip, Citation):
    type: Literal["agent.trip.citation"]


class TripProviderTool(_OfTrip, ProviderToolUse):
    type: Literal["agent.trip.provider-tool"]


class TripFile(_OfTrip, File):
    type: Literal["agent.trip.file"]


class TripReset(_OfTrip):
    type: Literal["agent.trip.reset"]
    error: Failure


class TripRecovered(_OfTrip):
    type: Literal["agent.trip.recovered"]
    cause: RecoveryCause


class TripCompleted(_OfTrip):
    type: Literal["agent.trip.completed"]
    finishReason: FinishReason
    usage: Usage | None


class ToolStreaming(_OfCall):
    type: Literal["agent.tool.streaming"]
    delta: str


class ToolCalling(_OfCall):
    type: Literal["agent.tool.calling"]
    input: JsonObject


class ToolApproval(_OfCall):
    type: Literal["agent.tool.approval"]
    input: JsonObject


class ToolCalled(_OfCall):
    type: Literal["agent.tool.called"]
    output: str


class ToolFailed(_OfCall):
    type: Literal["agent.tool.failed"]
    error: str


class AgentCompleted(_OfRun, Artifacts):
    type: Literal["agent.completed"]
    finishReason: FinishReason
    usage: Usage | None
    totalUsage: NotRequired[Usage]
    messages: list[NewMessage]
    object: NotRequired[Any]
    invalidObject: NotRequired[InvalidObject]
    attempts: NotRequired[list[FailedAttempt]]
    warnings: NotRequired[list[RequestWarning]]


class AgentError(_OfRun, Failure):
    type: Literal["agent.error"]
    messages: list[NewMessage]


LiveEvent = (
    Delta
    | ReasoningDelta
    | ToolArgs
    | RunningUsage
    | SourceEvent
    | CitationEvent
    | ProviderToolEvent
    | FileEvent
    | PassthroughBlock
    | Phase
)
"""What an accumulator gives while a provider is answering."""
CompletionEvent = LiveEvent | ToolCallEvent | Reset | Recovered
AgentEvent = (
    AgentStarting
    | TripStarted
    | TripDelta
    | TripUsage
    | TripSource
    | TripCitation
    | TripProviderTool
    | TripFile
    | TripReset
    | TripRecovered
    | TripCompleted
    | ToolStreaming
    | ToolCalling
    | ToolApproval
    | ToolCalled
    | ToolFailed
)
Ending = Done | Error | AgentCompleted | AgentError
Event = Start | CompletionEvent | AgentEvent | Ending
CompletionStreamEvent = Start | CompletionEvent | Done | Error
"""Any event of a stream that is not an agent's."""

Emit = Callable[[Sequence[Event]], None]
"""Takes the events of one network read, so that they cost one write."""
