"""Text normalization: removal of the markup, typesetting and OCR artifacts that split words."""

import html
import re
import unicodedata

from stream_lscd.domain.morphology import is_known_word

_TAG = re.compile(r"</[a-zA-Z][\w:-]*>|<(?:br|p)\s*/?>", re.IGNORECASE)
_INVISIBLE_TAGS = ["head", "script", "style", "template", "noscript", "svg"]
_BLOCK_SELECTOR = "p,div,h1,h2,h3,h4,h5,h6,li,dt,dd,td,th,blockquote,pre,figcaption,section,article,header,footer,hr"
_PARAGRAPH_SEPARATOR = "\u2029"
# The semicolon is required: html.unescape alone would decode the "&copy" in a URL's query.
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]\w{1,8});")
# Soft hyphens, zero-width joiners, long s and ligatures.
_TYPOGRAPHIC_CHARACTER = re.compile("\u00ad(?: ?\n)?|[\ufeff\u2060ſ\ufb00-\ufb06]")
_HYPHEN_BREAK = re.compile(r"-(\n[\n\f]{0,3}| )([^\W\d_]+)")
_LAST_WORD = re.compile(r"[^\W\d_]+\Z")
_MAX_WORD_CHARACTERS = 40
# Fraktur writes an umlaut as a combining small e.
_FRAKTUR_UMLAUT = "\u0364"
# The hyphen in "pre- and post-war" is not a line break.
_CONJUNCTIONS = frozenset("and or to und oder en of og och".split())


def clean_text(text: str, language: str, strips_markup: bool = True) -> str:
    if strips_markup and "<" in text and _TAG.search(text):
        text = strip_markup(text)
    elif strips_markup and "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    # Most texts need no change, and substring tests detect that much faster than a regular expression.
    is_multiline = "\n" in text
    if "  " in text or "\r" in text or "\t" in text or (is_multiline and (" \n" in text or "\n " in text)):
        text = "\n".join(
            " ".join(line.split()) if "  " in line or "\t" in line else line.strip() for line in text.splitlines()
        )
    if not text.isascii():
        if (
            "\u00ad" in text
            or _FRAKTUR_UMLAUT in text
            or "\ufeff" in text
            or "\u2060" in text
            or not unicodedata.is_normalized("NFKC", text)
        ):
            text = _TYPOGRAPHIC_CHARACTER.sub(_normalize_character, text)
            text = unicodedata.normalize("NFC", text.replace(_FRAKTUR_UMLAUT, "\u0308"))
        if is_multiline and ("‐" in text or "¬" in text or "⸗" in text):
            # OCR software uses the last two for a hyphen that only marks a line break.
            text = text.replace("‐\n", "-\n").replace("¬\n", "").replace("⸗\n", "")
    if "-" in text:
        text = _HYPHEN_BREAK.sub(lambda match: _dehyphenate_word(match, language), text)
    return text.strip()


def strip_markup(markup: str) -> str:
    """Return one paragraph per block element, so that a heading is not joined to the next sentence."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(markup)
    tree.strip_tags(_INVISIBLE_TAGS)
    for node in tree.css(_BLOCK_SELECTOR):
        node.insert_before(_PARAGRAPH_SEPARATOR)
        node.insert_after(_PARAGRAPH_SEPARATOR)
    for node in tree.css("br"):
        node.insert_after(" ")
    paragraphs = (" ".join(block.split()) for block in tree.text().split(_PARAGRAPH_SEPARATOR))
    return "\n\n".join(filter(None, paragraphs))


def _normalize_character(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0]) if match[0].isalpha() else ""


def _dehyphenate_word(match: re.Match[str], language: str) -> str:
    """Return the replacement for a `_HYPHEN_BREAK` match. A compound such as well-known keeps its hyphen."""
    last_word = _LAST_WORD.search(match.string[max(match.start() - _MAX_WORD_CHARACTERS, 0) : match.start()])
    if not last_word:
        return match[0]
    prefix, separator, suffix = last_word[0], match[1], match[2]
    if len(separator) > 1 and not is_known_word(prefix + suffix, language):
        return match[0]
    if suffix[0].isupper() and not prefix.isupper():
        return match[0].replace("\n", "")
    if is_known_word(prefix + suffix, language):
        return suffix
    if separator == " " or suffix in _CONJUNCTIONS:
        return match[0]
    return "-" + suffix if is_known_word(prefix, language) and is_known_word(suffix, language) else suffix
