// Types for the gateway's browser client. Keep this file beside client.js.

export interface GatewayOptions {
  /** Where the gateway is. By default, where client.js was loaded from. */
  url?: string | URL;
  /** A browser token, or a function that is asked for one for each generation, and after a 401. */
  token?: string | TokenFunction;
  /** A connection that is silent for this long is replaced. Default: 4/3 of a heartbeat. */
  idleTimeoutSeconds?: number;
  /** Failed reconnects in a row before giving up. By default it tries for over five minutes. */
  maxReconnects?: number;
}

/** Pass `signal` on to `fetch`. A failure is retried, since it is usually part of an outage. */
export type TokenFunction = (context: { signal: AbortSignal }) => string | Promise<string>;

export interface StreamOptions {
  /** Aborting it is the same as `stop()`. */
  signal?: AbortSignal;
  /** Called at each step with one string to keep, which `resume` takes after a reload. */
  save?(checkpoint: string): void | Promise<void>;
}

export interface LoopOptions extends StreamOptions {
  /** Decides on a call of an agent's tool that needs approval. A throw is a denial. */
  approve?(
    call: { callId: string; name: string; input: JsonObject },
    context: { signal: AbortSignal },
  ): Decision | Promise<Decision>;
}

export type Decision = boolean | Omit<Approval, "callId">;

export interface ResumeOptions extends LoopOptions {
  /** The request's tools again, since a checkpoint cannot hold their functions. */
  tools?: PageTool[];
  /** The url that was attached to, again, since a checkpoint holds no credential. */
  attach?: string | null;
}

export interface RunOptions extends LoopOptions {
  /** The most generations that the loop may use. Default 5. */
  maxRounds?: number;
  /** The id or url of a stream that is already answering `request`: the first round. */
  attach?: string | null;
}

export class Gateway {
  constructor(options?: GatewayOptions);
  /** Starts one generation, or one run of an agent. */
  stream(request: StreamRequest, options?: StreamOptions): Stream;
  /** Replays a stream from its start and follows it, given its id or its `url`. */
  attach(idOrUrl: string, options?: StreamOptions): Stream;
  /** Streams, runs the tools that the model calls, and asks again until it has answered. */
  run(request: StreamRequest<PageTool>, options?: RunOptions): Stream;
  /** Carries on from the last checkpoint that `save` was given. */
  resume(checkpoint: string, options?: ResumeOptions): Stream;
  /** Whether a stream has ended, and how, without reading its events. */
  state(idOrUrl: string): Promise<StreamState>;
  /** What this caller may ask for. */
  models(): Promise<ModelList>;
}

/** `for await` gives every event from the first, then throws if the stream failed. */
export interface Stream extends AsyncIterable<StreamEvent> {
  /** The id of the latest generation, from its `start` event on. */
  readonly id: string | undefined;
  /** The turns finished so far, ready to append to the history. */
  readonly messages: Message[];
  /** The text of the latest turn so far. It starts again with each round, trip and `reset`. */
  readonly text: string;
  /** Resolves at the end, also after Stop. Rejects with a `GatewayError`. */
  readonly result: Promise<Result>;
  /** Calls a handler for each event of its type, from the first. */
  on(handlers: Handlers): this;
  /** Cancels the generation and any running tools. Leaving `for await` early does the same. */
  stop(): void;
}

/** Without a handler of its own, `agent.error` goes to `error`. `*` gets every event. */
export type Handlers = {
  [T in keyof Events]?: (event: EventOf<T extends "error" ? "error" | "agent.error" : T>) => void;
} & { "*"?: (event: StreamEvent) => void };

export interface StreamState {
  id: string;
  state: "running" | "ended";
  ending?: EventOf<"done" | "error" | "agent.completed" | "agent.error">;
}

/** The last event's fields, with the usage, `messages`, `sources` and `files` of every round. */
export interface Result extends Partial<Events["done"]> {
  type: "done" | "agent.completed";
  finishReason: FinishReason;
  usage: Usage | null;
  messages: Message[];
  /** The text of the last assistant turn. */
  text: string;
  sources: Source[];
  /** Those of `text`. An earlier turn's are in the events. */
  citations: Citation[];
  files: ModelFile[];
}

export class GatewayError extends Error {
  private constructor();
  code: ErrorCode;
  /** Whether a new request might succeed. The client never starts a second generation itself. */
  retryable: boolean;
  /** The provider's HTTP status. */
  status?: number;
  retryAfterSeconds?: number;
  provider?: string;
  attempts?: Failure["attempts"];
  usage?: Usage | null;
  totalUsage?: Usage;
  /** Whether the stream's last checkpoint is worth keeping, because `resume` may work later. */
  resumable?: boolean;
  /** The text of the turn that the failure cut short. */
  text?: string;
  /** The turns finished before a stream failed. After an absence, the last of them is `text`. */
  messages?: Message[];
  /** The artifacts of those turns. */
  sources?: Source[];
  files?: ModelFile[];
}

export type ErrorCode =
  | "invalid_request"
  | "unsupported"
  | "context_length"
  | "unauthorized"
  | "budget_exceeded"
  | "forbidden"
  | "not_found"
  | "too_large"
  | "rate_limited"
  | "abandoned"
  | "provider_auth"
  | "provider_quota"
  | "provider_error"
  | "overloaded"
  | "timeout"
  | "incomplete"
  | "limit_exceeded"
  | "max_trips"
  | "unavailable"
  | "internal"
  // The client's own.
  | "connection"
  | "max_rounds"
  | "superseded"
  | "client"
  // A later gateway may have more.
  | (string & {});

// Requests

export type JsonObject = { [key: string]: any };

export interface StreamRequest<T extends Tool = Tool> {
  model?: string;
  agent?: string;
  prompt?: string;
  messages?: Message[];
  system?: string;
  tools?: T[];
  /** Tools that the provider runs itself. A token needs them granted. */
  providerTools?: (ProviderToolName | ProviderTool)[];
  toolChoice?: "auto" | "none" | "required" | { name: string };
  reasoning?: boolean | { effort: Effort } | { budgetTokens: number };
  /** OpenAI's, such as `pro`. */
  reasoningMode?: string;
  /** OpenAI's, such as `all_turns`. */
  reasoningContext?: string;
  maxTokens?: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  seed?: number;
  frequencyPenalty?: number;
  presencePenalty?: number;
  repeatPenalty?: number;
  logitBias?: { [token: string]: number };
  verbosity?: "low" | "medium" | "high";
  parallelToolCalls?: boolean;
  cache?: boolean | { ttlSeconds: number };
  /** As `cache`, unless that or a marker is given. */
  autoCache?: boolean;
  /** The same for requests that begin alike. */
  promptCacheKey?: string;
  promptCacheRetention?: string;
  promptCacheOptions?: { mode?: string; ttl?: string };
  /** Such as `flex` or `priority`. */
  serviceTier?: string;
  /** After a failure in mid-answer, `reset` and try again. */
  restart?: boolean;
  /** If the provider breaks off, go on from the text so far. It pays for the input again. */
  recover?: boolean;
  /** Your own labels, for the gateway's log and its list of streams. No provider gets them. */
  metadata?: { [name: string]: string };
  /** Go on with no reader, and keep the answer for a day. */
  background?: boolean;
  /** Goes on with a run that ended with `approval`. */
  approvals?: Approval[];
  /** `usage` events a few times a second on every provider, and a usage in every ending. */
  estimateUsage?: boolean;
  /** With an API key: the end user, who counts as a token's `subject` does. */
  user?: string;
  /** With an API key: text about the user, added after an agent's system prompt. */
  context?: string;
  stop?: string | string[];
  responseSchema?: JsonObject;
  providerOptions?: { [providerType: string]: { body: JsonObject } };
  streamChunks?: boolean | StreamChunks;
}

export interface StreamChunks {
  reasoning?: boolean;
  toolArgs?: boolean;
  usage?: boolean;
  /** Both `source` and `citation`. */
  sources?: boolean;
  providerTools?: boolean;
  files?: boolean;
}

export type ProviderToolName = "web_search" | "web_fetch" | "code_execution" | "image_generation";

export interface ProviderTool {
  type: ProviderToolName;
  allowedDomains?: string[];
  blockedDomains?: string[];
  maxUses?: number;
  userLocation?: { city?: string; region?: string; country?: string; timezone?: string };
  /** Leave it out, with a warning, if the model lacks it. */
  optional?: boolean;
}

export type Effort = "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

export interface Approval {
  callId: string;
  approved: boolean;
  /** Told to the model with a denial. */
  reason?: string;
}

export interface Tool {
  name: string;
  description?: string;
  /** JSON Schema. */
  parameters?: JsonObject;
  strict?: boolean;
}

export interface PageTool extends Tool {
  /** What it returns, or the message of what it throws, goes to the model. */
  run(input: any, context: { callId: string; signal: AbortSignal }): unknown;
  /**
   * Whether a call that a reload interrupted may run again, with the same `callId`. By default it
   * does not, and the model is told that its outcome is not known.
   */
  idempotent?: boolean;
}

export type Part =
  | { type: "text"; text: string }
  | { type: "image" | "file"; mediaType: string; data?: string; url?: string; filename?: string };

export type Message =
  | { role: "system"; content: string }
  | { role: "user"; content: string | Part[] }
  | AssistantMessage
  | { role: "tool"; callId: string; content: string | Part[]; isError?: boolean };

export interface AssistantMessage {
  role: "assistant";
  content: string;
  toolCalls?: ToolCall[];
  /** Opaque: send it back as it came. */
  blocks?: JsonObject;
}

export interface ToolCall {
  id: string;
  name: string;
  input: JsonObject;
  providerMetadata?: JsonObject;
}

export interface ModelList {
  data: { id: string; owned_by: string; agent?: true }[];
  agents: { name: string; description: string }[];
  providers: { name: string; type: string }[];
}

// Events

export type FinishReason =
  | "stop"
  | "tool_calls"
  | "length"
  | "content_filter"
  | "pause"
  | "approval"
  | "cancelled"
  | "other";

export interface Usage {
  input: number;
  output: number;
  total: number;
  cachedTokens?: number;
  cacheWriteTokens?: number;
  reasoningTokens?: number;
  /** By the `name` in `provider-tool` events. */
  providerToolUses?: { [name: string]: number };
  /** Missing where no price is known. */
  costUsd?: number;
  /** The provider has not confirmed these counts. */
  estimated?: boolean;
}

/** A page or a document that the provider found or cites. */
export interface Source {
  id: string;
  /** Always http or https. */
  url?: string;
  title?: string;
}

/** `text.slice(start, end)` is the span that the source supports. */
export interface Citation {
  sourceId: string;
  start: number;
  end: number;
  quote?: string;
}

/** A tool that the provider runs: `running`, then `done` or `failed`. */
export interface ProviderToolUse {
  id: string;
  name: ProviderToolName | (string & {});
  status: "running" | "done" | "failed";
  input?: any;
  output?: any;
}

/** A whole file that the model made, as base64 `data` or at a `url`. */
export interface ModelFile {
  id: string;
  /** The model chose it, and HTML or SVG can hold a script. */
  mediaType: string;
  data?: string;
  url?: string;
}

/** A hint in the request that the model could not take as it was. */
export interface Warning {
  field: string;
  message: string;
}

export interface InvalidToolCall {
  id: string;
  name: string;
  arguments: string;
  reason: string;
}

export interface Failure {
  code: ErrorCode;
  message: string;
  retryable: boolean;
  status?: number;
  retryAfterSeconds?: number;
  provider?: string;
  usage?: Usage;
  /** The sum of every attempt, if there were several. */
  totalUsage?: Usage;
  attempts?: { provider: string; model: string; code: string; status?: number; usage?: Usage }[];
  warnings?: Warning[];
}

export interface ArgumentsFragment {
  callId: string;
  name: string;
  delta: string;
  /** The input so far, for display. One object for each call, which grows in place. */
  partialInput: JsonObject;
}

export interface TextFragment {
  /** With `responseSchema`: the answer so far, for display. It grows in place until a `reset`. */
  partialObject?: any;
}

/**
 * The text goes on after this. A call that has had arguments, but is not whole, is withdrawn. If
 * there is no text yet, the thinking starts again, so discard what you have of it.
 */
export interface Recovery {
  cause: "deploy" | "crash" | "provider";
}

/** What the endings of an answer and of an agent's run have in common. */
export interface Completion {
  finishReason: FinishReason;
  usage: Usage | null;
  /** The sum of every attempt, if there were several. */
  totalUsage?: Usage;
  /** With `responseSchema`: the answer, parsed and checked against the schema. */
  object?: any;
  /** In place of `object`, if the answer does not fit the schema. */
  invalidObject?: { reason: string };
  sources?: Source[];
  citations?: Citation[];
  files?: ModelFile[];
  warnings?: Warning[];
}

type OfRun = { runId: string; rootRunId: string };
type OfTrip = OfRun & { tripIndex: number };
type OfCall = OfTrip & { callId: string; name: string };

/** The fields of each event, by its type. */
export interface Events {
  start: { id: string };
  delta: TextFragment & { content: string };
  reasoning: { delta: string };
  "tool-args": ArgumentsFragment;
  usage: { usage: Usage };
  source: Source;
  citation: Citation;
  "provider-tool": ProviderToolUse;
  file: ModelFile;
  "tool-call": ToolCall;
  /** Only with `restart`: discard this generation's content so far. */
  reset: { error: Failure };
  recovered: Recovery;
  /** Only in a stream that was started in the Messages format: a block in Claude's own form. */
  passthrough: { block: JsonObject };
  /** Only in a stream that was started in the Responses format: OpenAI's label for a message. */
  phase: { phase: string };
  done: Completion & {
    message: AssistantMessage;
    invalidToolCalls?: InvalidToolCall[];
    responseModel?: string;
    attempts?: Failure["attempts"];
    // These three are missing after a Stop that the gateway did not confirm in time.
    rawFinishReason?: string | null;
    provider?: string;
    model?: string;
  };
  error: Failure;

  "agent.starting": OfRun & { agent: string; parentRunId?: string; callId?: string };
  "agent.trip.started": OfTrip;
  "agent.trip.streaming": OfTrip & TextFragment & { delta: string };
  "agent.trip.reasoning": OfTrip & { delta: string };
  "agent.trip.usage": OfTrip & { usage: Usage };
  "agent.trip.source": OfTrip & Source;
  "agent.trip.citation": OfTrip & Citation;
  "agent.trip.provider-tool": OfTrip & ProviderToolUse;
  "agent.trip.file": OfTrip & ModelFile;
  "agent.trip.reset": OfTrip & { error: Failure };
  "agent.trip.recovered": OfTrip & Recovery;
  "agent.trip.completed": OfTrip & { finishReason: FinishReason; usage: Usage | null };
  "agent.tool.streaming": OfTrip & ArgumentsFragment;
  "agent.tool.calling": OfCall & { input: JsonObject };
  "agent.tool.approval": OfCall & { input: JsonObject };
  "agent.tool.called": OfCall & { output: string };
  "agent.tool.failed": OfCall & { error: string };
  "agent.completed": OfRun & Completion & { messages: Message[] };
  "agent.error": OfRun & Failure & { messages: Message[] };

  // The client's own.
  reconnecting: { attempt: number; reason: string };
  reconnected: {};
  /** From `resume`, once the checkpoint is known to be this user's: the turns finished before. */
  resumed: { messages: Message[] };
  "tool-result": {
    callId: string;
    name: string;
    input: JsonObject;
    content: string;
    isError?: boolean;
  };
}

export type EventOf<T extends keyof Events> = T extends unknown ? { type: T } & Events[T] : never;
export type StreamEvent = EventOf<keyof Events>;
