"""Names from users' files, made fit to print."""


def label(name: object, longest: int = 28) -> str:
    """One printable line of at most `longest` characters; a longer name loses its middle."""
    text = "".join(character if character.isprintable() else "\ufffd" for character in str(name))
    if len(text) <= longest:
        return text
    return f"{text[: (longest - 1) // 2]}…{text[-(longest // 2) :]}"
