from gateway.web.formats.seam import Format
from gateway.web.responses import refusal

RESPONSES = Format(routes=[], refuse=refusal, paths={})
