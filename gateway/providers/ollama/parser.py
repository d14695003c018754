"""Ollama's stream: one JSON object a line, with calls that arrive whole."""

from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.framing import LineFramer
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.parts import ReasoningPart
from gateway.providers.parsing.usage import count_usage
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class OllamaParser(Parser[bytes]):
    """Reads the stream of Ollama's chat API."""

    framer = LineFramer
    finish_reasons = {"stop": "stop", "length": "length"}

    def read(self, frame: bytes) -> None:
        if not frame.strip():
            return
        line = jsonio.loads(frame) if b'"tool_calls"' in frame else jsonio.loads_frame(frame)
        if "error" in line:
            raise stream_error(line)
        if self.accumulator.response_model is None:
            self.accumulator.set_response_model(line.get("model"))
        if message := line.get("message"):
            self._on_message(message)
        if line.get("done"):
            self.raw_finish_reason = line.get("done_reason")
            self.complete = True
            counts = line.get("prompt_eval_count"), line.get("eval_count")
            if any(counts):
                cached = line.get("prompt_eval_cached_count")
                self.accumulator.set_usage(count_usage(*counts, cached=cached))

    def blocks(self) -> list[JsonObject] | None:
        # A model reads its thinking again only within a tool loop.
        thinking = "".join(str(part.text) for part in self.parts if isinstance(part, ReasoningPart))
        thinking = thinking or self.accumulator.tagged_thinking
        return [{"thinking": thinking}] if thinking and self.accumulator.calls else None

    def _on_message(self, message: JsonObject) -> None:
        if thinking := message.get("thinking"):
            self.accumulator.add_reasoning(thinking)
        if content := message.get("content"):
            self.accumulator.add_text(content)
        for whole in message.get("tool_calls") or ():
            function = whole["function"]
            call = self.accumulator.open_call(whole.get("id"), function.get("name"))
            call.declared_whole = True
            arguments = function.get("arguments")
            text = arguments if isinstance(arguments, str) else jsonio.dumps(arguments).decode()
            self.accumulator.add_arguments(call, text, live=False)
