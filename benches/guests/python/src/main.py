from toolcell_sdk import tool


@tool(effect="read")
def echo(text: str) -> str:
    """Return the text unchanged."""
    return text
