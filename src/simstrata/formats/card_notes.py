"""A dataset's card is shared: simstrata writes the part between two markers, and the user the rest."""

CARD = "README.md"
START = "<!-- simstrata writes this part again when the dataset grows. -->"
END = "<!-- End of that part. -->"


def split_card(card: bytes) -> tuple[bytes, bytes, bytes]:
    """The text before simstrata's part, that part, and the text after it. A foreign card has no such part."""
    before, start, rest = card.partition(START.encode())
    body, end, after = rest.partition(END.encode())
    return (before, start + body + end, after) if end else (card, b"", b"")
