"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """A name from a file may hold characters that a terminal would obey; they are spelt out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
