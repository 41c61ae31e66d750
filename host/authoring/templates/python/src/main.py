from toolcell_sdk import Failure, component, tool

# Declare what the tools need here, as in `read=["data"]`.
tools = component()


@tool(effect="read")
def greet(name: str) -> str:
    """Greet someone by name.

    Args:
        name: Who to greet.
    """
    if not name.strip():
        raise Failure("the name is empty", kind="empty_name")
    return f"Hello, {name}!"
