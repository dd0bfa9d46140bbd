"""Messages name options as the command line does. In Python, a further line gives their keywords.

The message itself is never rewritten: it may quote a user's text, and results store it.
"""

import re

_FLAG = re.compile(r"(?<![^\s(`])--[a-z]+(?:-[a-z]+)*")
_RENAMED = {
    **{name: f"{name}s" for name in ("centre", "column", "exponent", "level", "model", "unit")},
    "try": "try_",
}
_SWITCHES = {
    *("dose_normalised", "extrapolate", "force", "model_units", "nested", "search_lambda", "typical"),
    *("uncertainty", "use_priors", "within_range", "estimate", "posterior", "standard_errors"),
    "time_scaling",
}


def keyword_note(text: str) -> str:
    """Empty if the text names no option."""
    pairs = [f"{flag} is {keyword_of(flag)}" for flag in dict.fromkeys(_FLAG.findall(text))]
    return f"In Python, {', '.join(pairs)}" if pairs else ""


def keyword_of(flag: str) -> str:
    name = flag.removeprefix("--").replace("-", "_")
    if name == "json":
        return "result.to_json()"
    if name.startswith("no_"):
        return f"{name.removeprefix('no_')}=False"
    return f"{name}=True" if name in _SWITCHES else f"{_RENAMED.get(name, name)}=..."
