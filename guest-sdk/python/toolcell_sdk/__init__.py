"""Write toolcell tools in Python. A documented function with type hints and a decorator is a tool.

    from toolcell_sdk import component, tool

    tools = component(read=["data"])

    @tool(effect="read")
    def count_lines(path: str) -> int:
        '''Count the lines of a file.'''
        with open(path) as file:
            return sum(1 for _ in file)

`toolcell build` makes the component. Outside a cell the function is an ordinary one; see `testing`.
"""

from ._component import Component, Effect, Secret, component, tool
from ._failure import DefinitionError, Failure
from ._output import Part

__all__ = ["Component", "DefinitionError", "Effect", "Failure", "Part", "Secret", "component", "tool"]
