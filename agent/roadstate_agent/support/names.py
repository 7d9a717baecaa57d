"""What may name a site, when two names are the same, and how to print one safely."""

import re
import unicodedata

WHOLE_SUFFIX = ".0"  # A spreadsheet or a data frame may write 1136 as 1136.0, or as 1,136.
_REWRITTEN = re.compile(r"(\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.00?)?")
# Ordinary text that Python calls unprintable: other spaces, and the joiners of Persian and of emoji.
_HARMLESS = dict.fromkeys([0xA0, 0x202F, 0x3000, 0x200C, 0x200D])


def is_name(text: str, longest: int) -> bool:
    """Line noise and terminal codes are none."""
    return 0 < len(text) <= longest and (text.isprintable() or text.translate(_HARMLESS).isprintable())


def printable(text: str) -> str:
    """Text from a file, a sensor or a device must not drive the terminal, or start a new line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, an accent's encoding, or a whole number's format."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return number[1].replace(",", "") if (number := _REWRITTEN.fullmatch(key)) else key
