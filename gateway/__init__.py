"""An SSE gateway for LLM streams.

The public surface is the `gateway` command and its HTTP API. Every module here is internal.
"""
