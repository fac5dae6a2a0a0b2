"""Puts the words of an agent or an outsider into a text that a model reads."""


def quoted(text: str) -> str:
    """Set off line by line, so that it cannot pass for RoboCo's own words."""
    return "\n".join(f"> {line}" for line in text.splitlines())
