"""Input that the web page could misinterpret as HTML or as part of a URL."""

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
MARKUP_ID = "inbox/<i>é</i> 1?#%2F"
MARKUP_TEXT = f"flour oven dough yeast butter sugar {MARKUP}"
