"""Rewrites models.tsv and NOTICE from two MIT-licensed data sets.

    pip install --upgrade genai-prices
    pip install --upgrade --no-deps litellm
    python refresh.py

Prices and windows come from genai-prices; output limits and abilities come from LiteLLM's model file.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ClauseEquals, ClauseOr, ModelInfo, ModelPrice, Provider, TieredPrices

HERE = Path(__file__).parent
Facts = dict[str, Any]

# Our name for a provider: its name in genai-prices, and in LiteLLM.
PROVIDERS = {
    "anthropic": ("anthropic", "anthropic"),
    "databricks": ("databricks", "databricks"),
    "deepseek": ("deepseek", "deepseek"),
    "google": ("google", "gemini"),
    "groq": ("groq", "groq"),
    "mistral": ("mistral", "mistral"),
    "openai": ("openai", "openai"),
    "openrouter": ("openrouter", "openrouter"),
    "together": ("together", "together_ai"),
    "xai": ("x-ai", "xai"),
}
DATED = re.compile(r"-20\d\d-?\d\d-?\d\d$")
MODES = {"chat", "responses", "embedding"}
NOT_FOR_TEXT = ("audio", "image", "live", "moderation", "realtime", "transcribe", "tts", "whisper")
PRICE_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
LITELLM_PRICE_KEYS = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)


def key(name: str) -> str:
    """The form in which src/catalogue.rs compares names."""
    return name.lower().replace(".", "-")


def number(value: Decimal | None) -> str:
    return "" if value is None else f"{round(value, 6).normalize():f}"


def rate(price: Decimal | TieredPrices | None, above: int) -> Decimal | None:
    if not isinstance(price, TieredPrices):
        return None if price is None else Decimal(price)
    return Decimal([price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1])


def dearest_today(model: ModelInfo) -> ModelPrice:
    """Off-peak discounts are left out, so that a budget is never overrun."""
    now = datetime.now(UTC)
    prices = (model.get_prices(now.replace(hour=hour)) for hour in range(24))
    return max(prices, key=lambda price: rate(getattr(price, "input_mtok", None), 0) or 0)


def price_column(name: str, model: ModelInfo | None, facts: Facts) -> str:
    """`input,output,cache read,cache write`, then ` TOKENS>…` for each tier. Empty if unknown."""
    if name.endswith(":free"):
        return "0,0,,"
    rates: list[Any] = [None] * len(PRICE_KEYS)
    if model:
        rates = [getattr(dearest_today(model), key, None) for key in PRICE_KEYS]
    elif not any("_above_" in key and key.endswith("tokens") for key in facts):
        rates = [Decimal(str(facts[key])) * 10**6 if facts.get(key) else None for key in LITELLM_PRICE_KEYS]
    if facts.get("mode") == "embedding" or "embed" in name:
        rates[1] = Decimal(0)
    if not rate(rates[0], 0) or rates[1] is None:
        return ""
    starts = sorted({tier.start for price in rates if isinstance(price, TieredPrices) for tier in price.tiers})
    rows = {start: ",".join(number(rate(price, start)) for price in rates) for start in [0, *starts]}
    return " ".join(f"{start}>{row}" if start else row for start, row in rows.items())


def flags_column(provider: str, facts: Facts) -> str:
    """A lower-case letter for what a model has, a capital for what it lacks. src/catalogue.rs reads them."""
    # For these two, LiteLLM's entries are complete, so an ability that is not listed is lacking.
    lacking = False if facts and provider in {"anthropic", "openai"} else None
    effort = facts.get("supports_output_config" if provider == "anthropic" else "supports_reasoning")
    flags = {
        "f": facts.get("supports_function_calling"),
        "s": facts.get("supports_response_schema", lacking),
        "t": facts.get("supports_sampling_params"),
        "e": bool(effort) if facts else None,
        "i": facts.get("supports_vision", lacking),
        "p": facts.get("supports_pdf_input", lacking),
        "a": facts.get("supports_adaptive_thinking", lacking) if provider == "anthropic" else None,
    }
    if effort:
        levels = {"n": "none", "m": "minimal", "x": "xhigh", "z": "max"}
        flags |= {flag: facts.get(f"supports_{level}_reasoning_effort", lacking) for flag, level in levels.items()}
    return "".join(flag if has else flag.upper() for flag, has in flags.items() if has is not None)


def exact_names(clause: object) -> Iterator[str]:
    if isinstance(clause, ClauseEquals):
        yield clause.equals
    elif isinstance(clause, ClauseOr):
        for inner in clause.or_:
            yield from exact_names(inner)


def rows(ours: str, priced: Provider, litellm: dict[str, Facts]) -> Iterator[str]:
    theirs = PROVIDERS[ours][1]
    known = {
        name.removeprefix(f"{theirs}/"): facts
        for name, facts in litellm.items()
        if facts.get("litellm_provider") == theirs
    }
    aliases = [name for listed in priced.models for name in exact_names(listed.match) if not DATED.search(name)]
    # Of two spellings of a name, the later one wins.
    names = {key(name): name for name in [*aliases, *(listed.id for listed in priced.models), *known]}
    for name in names.values():
        if ours == "google" and not name.startswith("gem"):
            continue  # Only Gemini and Gemma are served by the Gemini API.
        model = priced.find_model(name)
        facts = known.get(name) or known.get(model.id if model else "", {})
        for_text = facts.get("mode", "chat") in MODES and not any(word in name for word in NOT_FOR_TEXT)
        if not for_text or not (model or facts) or name.startswith("ft:") or name.endswith("-"):
            continue
        # The smaller of the two is what a prompt may fill.
        windows = [model.context_window if model else None, facts.get("max_input_tokens")]
        window = min(filter(None, windows), default="")
        limit = facts.get("max_output_tokens") or ""
        columns = [f"{ours}/{name}", window, limit, flags_column(ours, facts), price_column(name, model, facts)]
        yield "\t".join(map(str, columns)).rstrip()


def credit(package: str, use: str) -> str:
    source = distribution(package)
    return f"{package} {source.version}: {use}\n\n{(source.read_text('licenses/LICENSE') or '').strip()}\n"


def main() -> None:
    file = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    litellm = json.loads(file.read_text())
    priced = {provider.id: provider for provider in providers}
    lines = [row for ours, (theirs, _) in PROVIDERS.items() for row in rows(ours, priced[theirs], litellm)]
    # The reader bisects the file by name.
    lines.sort(key=lambda line: key(line.split("\t")[0]).encode())
    (HERE / "models.tsv").write_text("\n".join(lines) + "\n")
    credits = [
        f"models.tsv was made by refresh.py on {datetime.now(UTC):%Y-%m-%d} from two data sets.\n",
        credit("genai-prices", "prices and windows"),
        credit("litellm", "output limits, abilities, and the models that genai-prices lacks"),
    ]
    (HERE / "NOTICE").write_text("\n========\n\n".join(credits))


if __name__ == "__main__":
    main()
