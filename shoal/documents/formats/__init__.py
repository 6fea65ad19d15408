"""One module per file format. Each converts a file to rows, and does not depend on the document type."""

from typing import Any

# A line, row or item number, and its content: a dict, a list of cells, unparsed text, or a BadRecord.
Row = tuple[int, Any]

# Sentinel row, yielded when a pipe has no data available. Compare it by identity.
PAUSE: Row = (0, None)
