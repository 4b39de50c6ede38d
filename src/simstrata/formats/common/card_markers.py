"""The markers that separate the generated part of a dataset card from the user's own text."""

CARD = "README.md"
START = "<!-- simstrata writes this part again when the dataset grows. -->"
END = "<!-- End of that part. -->"


def split_card(card: bytes) -> tuple[bytes, bytes, bytes]:
    """Split a card into the text before the generated part, that part, and the text after it.

    A card without the markers is returned whole as the first item.
    """
    before, start, rest = card.partition(START.encode())
    body, end, after = rest.partition(END.encode())
    return (before, start + body + end, after) if end else (card, b"", b"")
