"""Reads a text, Markdown or HTML file as one document, without its markup."""

import functools
import io
import re
from collections.abc import Callable

from shoal.documents.errors import BadRecord
from shoal.documents.formats.lines import find_text_error
from shoal.documents.streams import peek_text, read_text
from shoal.settings.reading import ReadingSettings

HTML_SUFFIXES = {".html", ".htm", ".xhtml"}
MARKDOWN_SUFFIXES = {".md", ".markdown"}
MAX_HTML_NESTING = 2000
FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n(?=[\w-]+ ?[:=])(.*?)\n\1[ \t]*$", re.DOTALL | re.MULTILINE)
FRONT_MATTER_TITLE = re.compile(r"^title ?[:=] *[\"']?(.*?)[\"']?$", re.MULTILINE)
NON_CONTENT_TAGS = {"script", "style", "template", "noscript", "svg", "nav", "footer", "select"}
INLINE_TAGS = {
    "a",
    "abbr",
    "b",
    "code",
    "em",
    "font",
    "i",
    "mark",
    "s",
    "small",
    "span",
    "strong",
    "sub",
    "sup",
    "u",
}


def read_whole_file(stream: io.BufferedReader, suffix: str, settings: ReadingSettings) -> str:
    """Return the text of `stream`, without markup if the file extension `suffix` is HTML or Markdown.

    Raise BadRecord if the file is undecodable or over the size limit of `settings`.
    """
    encoding = settings.encoding
    if suffix in HTML_SUFFIXES and not encoding:
        from w3lib.encoding import html_body_declared_encoding, read_bom

        head = stream.peek(io.DEFAULT_BUFFER_SIZE)
        encoding = None if read_bom(head)[0] else html_body_declared_encoding(head)
    source, _ = peek_text(read_text(stream, encoding, detect_pauses=False), settings.max_document_size + 1)
    if error := find_text_error(source, settings):
        raise error
    if suffix in MARKDOWN_SUFFIXES:
        source = FRONT_MATTER.sub(lambda match: "".join(FRONT_MATTER_TITLE.findall(match[2])) + "\n", source)
        return extract_html_text(_get_markdown_renderer()(source))
    return extract_html_text(source) if suffix in HTML_SUFFIXES else source.strip()


@functools.cache
def _get_markdown_renderer() -> Callable[[str], str]:
    from markdown_it import MarkdownIt

    return MarkdownIt().enable("table").render


def extract_html_text(html: str) -> str:
    """Return the visible text of `html`. Raise BadRecord if its nesting exceeds MAX_HTML_NESTING."""
    from lxml import etree

    parser = etree.HTMLParser(target=_TextCollector())
    for start in range(0, len(html) + 1, 4096):  # in slices, so that a BadRecord stops the parser early
        parser.feed(html[start : start + 4096])
    text: str = parser.close()
    return text


class _TextCollector:
    """An lxml parser target that collects one paragraph per block element, except in NON_CONTENT_TAGS."""

    def __init__(self) -> None:
        self._paragraphs: list[list[str]] = [[]]
        self._depth = self._hidden_depth = 0

    def start(self, tag: str, attributes: object) -> None:
        self._handle_tag(tag, 1)
        if self._depth > MAX_HTML_NESTING:
            raise BadRecord("too_large", f"the HTML is nested more than {MAX_HTML_NESTING:,} levels deep")

    def end(self, tag: str) -> None:
        self._handle_tag(tag, -1)

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._paragraphs[-1].append(text)

    def close(self) -> str:
        return "\n\n".join(filter(None, (" ".join("".join(parts).split()) for parts in self._paragraphs)))

    def _handle_tag(self, tag: str, depth_change: int) -> None:
        self._depth += depth_change
        self._hidden_depth += depth_change * (tag in NON_CONTENT_TAGS)
        if tag not in INLINE_TAGS:
            self._paragraphs.append([])
