"""The decorator, docstrings, the manifest and the call's context."""

import unittest
from typing import Any

from toolcell_sdk import DefinitionError, Failure, Part, Secret, _docs, component, context, testing, tool

tools = component(read=["data"], secrets=[Secret("TOKEN", "https://example.com/**", header="Authorization")])


@tool(effect="read", name="say")
def repeat(text: str, end: str | None, times: int = 2) -> str:
    """Repeat a text.

    Args:
        text: What to repeat.
    """
    return text * times + (end or "")


@tool
def report() -> str:
    context.log("warn", "careful")
    context.progress(1, 2)
    return f"{context.call_id()} {context.idempotency_key()} {context.attempt()} {context.caller()}"


class ComponentTest(unittest.TestCase):
    def test_the_manifest_has_every_tool_of_the_module(self) -> None:
        manifest = tools.manifest()
        say, other = manifest["tools"]
        self.assertEqual((say["name"], say["description"], say["effect"]), ("say", "Repeat a text.", "read"))
        self.assertEqual((other["name"], other["effect"]), ("report", "write"))
        properties = {
            "text": {"type": "string", "description": "What to repeat."},
            "end": {"type": ["string", "null"]},
            "times": {"type": "integer", "default": 2},
        }
        expected = {"type": "object", "properties": properties, "required": ["text"], "additionalProperties": False}
        self.assertEqual(say["input_schema"], expected)
        secret = {"name": "TOKEN", "to": "https://example.com/**", "header": "Authorization", "optional": False}
        capabilities = {"read": ["data"], "write": [], "http": [], "env": [], "secrets": [secret]}
        self.assertEqual(manifest["capabilities"], capabilities)

    def test_a_tool_is_still_a_function(self) -> None:
        self.assertEqual(repeat("a", "!"), "aa!")
        self.assertEqual(tools.call("say", {"text": "a"}), [Part.text("aa")])
        with self.assertRaisesRegex(Failure, "no tool named `repeat`"):
            tools.call("repeat", {})

    def test_tests_set_the_context_and_read_what_was_reported(self) -> None:
        self.addCleanup(testing.reset)
        testing.set_call(testing.Call(idempotency_key="k", attempt=2))
        self.assertEqual(report(), "test k 2 test")
        self.assertEqual((testing.take_logs(), testing.take_progress()), ([("warn", "careful")], [(1, 2, None)]))
        self.assertEqual(testing.take_logs(), [])

    def test_mistakes_name_their_fix(self) -> None:
        async def waiting() -> None: ...
        def variadic(**options: str) -> None: ...
        def unmarked() -> None: ...

        misspelt: Any = "reed"
        cases: list[tuple[list[Any], str]] = [
            ([], "no tools"),
            ([unmarked], "give it `@tool`"),
            ([tool(waiting)], "plain `def`"),
            ([tool(variadic)], "`options` is variadic keyword"),
            ([tool(name="a")(lambda text: text)], "`text` has no type hint"),
            ([tool(lambda: None)], "the name must be"),
            ([tool(name="a", effect=misspelt)(lambda: None)], "the effect `reed`"),
            ([repeat, tool(name="say")(lambda: None)], "two tools are named `say`"),
        ]
        for functions, expected in cases:
            with self.subTest(expected), self.assertRaisesRegex(DefinitionError, expected):
                component(tools=functions).manifest()
        with self.assertRaisesRegex(DefinitionError, "`read` takes a list"):
            component(read="data")


class DocstringTest(unittest.TestCase):
    def test_the_three_styles_say_the_same(self) -> None:
        styles = [
            "Find.\n\nArgs:\n    what (str): A word,\n        note: any.\n    n: Limit.\n\nRaises:\n    KeyError: No.",
            "Find.\n\nParameters\n----------\nwhat : str\n    A word,\n    note: any.\nn : int\n    Limit.\n\n"
            "Examples\n--------\n>>> find()",
            "Find.\n\n:param str what: A word,\n    note: any.\n:type n: int\n:param n: Limit.\n:raises KeyError: No.",
        ]
        for text in styles:
            self.assertEqual(_docs.parse(text), ("Find.", {"what": "A word, note: any.", "n": "Limit."}), text)

    def test_other_text_stays_in_the_description(self) -> None:
        docs = _docs.parse("Find.\n\nArgs:\n    n: Limit.\n\nIt is slow.\n\nReturns:\n    Lines.")
        self.assertEqual(docs, ("Find.\n\nIt is slow.\n\nReturns:\n    Lines.", {"n": "Limit."}))
