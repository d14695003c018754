from gateway.web.formats.seam import Format
from gateway.web.responses import refusal

MESSAGES = Format(routes=[], refuse=refusal, paths={})
