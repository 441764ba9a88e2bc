"""Which column of a table of transitions holds what."""

import re
import unicodedata

from mdplang.language.data.sheets import Row, Sheet, listing, quoted

_STATE = "(?:state|s|node)"
_NEXT = "(?:next|new|to|end|target|destination|dest|dst|successor|succ|result|resulting|following)"
_SPELLINGS = {
    "state": rf"(?:current|curr?|from|start|starting|source|src|origin|old|previous|prev|this)?{_STATE}?"
    rf"|{_STATE}(?:from|t|0)|idstatefrom",
    "action": "a|at|act|actions?|actiontaken|decision|choice|control|move|idaction",
    "next_state": rf"{_NEXT}{_STATE}?|{_STATE}(?:'|prime|next|new|to|t1|1|2)|sp|ns|idstateto",
    "probability": "(?:transition|trans)?(?:p|pr|prob|probs|proba|probability|probabilities)|chance|likelihood|[pt]s'sa"
    "|[pt]sas'",
    "reward": "(?:immediate|expected)?(?:r|rew|rewards?|payoff|profit|utility|gain)|rt1?|rsa(?:s')?",
    "cost": "(?:immediate|expected)?(?:c|costs?)",
    "done": "(?:is)?(?:done|terminal|terminated)",
}
_COUNTERS = "|id|index|row|no|unnamed0"  # which number the rows
_EXAMPLE = "state,action,next_state,probability,reward"


def is_header(row: Row) -> bool:
    return {"state", "next_state"} <= {*map(_role, row)}


def roles_of(sheet: Sheet) -> dict[str, int]:
    """The column of each role that the table has."""
    found: dict[str, int] = {}
    for column, name in enumerate(sheet.names):
        if (role := _role(name)) and found.setdefault(role, column) != column:
            message = f"both {quoted(sheet.names[found[role]])} and {quoted(name)} could be the column `{role}`"
            raise sheet.fault(message, [-1], "rename or remove the one that is not")
    if missing := [role for role in ("state", "next_state") if role not in found]:
        message = f"the header ({listing(sheet.names)}) has no column `{missing[0]}`"
        raise sheet.fault(message, [-1], f"name the columns in a first row, in any order: `{_EXAMPLE}`")
    absent = [role for role in ("action", "probability") if role not in found]
    absent += ["reward"] * found.keys().isdisjoint(("reward", "cost"))
    for column in unread(sheet, found):
        if candidates := [role for role in absent if role == "action" or not sheet.is_text(column)]:
            message = f"cannot tell whether {sheet.label(column)} is the {' or the '.join(candidates)}"
            raise sheet.fault(message, [-1], f"name it as in `{_EXAMPLE}` (or `cost`), or remove it")
    return found


def unread(sheet: Sheet, roles: dict[str, int]) -> list[int]:
    others = (column for column in range(len(sheet.names)) if column not in roles.values())
    return [column for column in others if not re.fullmatch(_COUNTERS, _bare(sheet.names[column]))]


def _role(name: str) -> str | None:
    """A remark in brackets may follow, as in `Reward (EUR)`."""
    for bare in filter(None, (_bare(name), _bare(re.sub(r"\s[(\[].*", "", name)))):
        if role := next((role for role, pattern in _SPELLINGS.items() if re.fullmatch(pattern, bare)), None):
            return role
    return None


def _bare(name: str) -> str:
    if name.casefold() == "s_":
        return "s'"
    return re.sub(r"[^\w']|_", "", re.sub("[\u2019\u2032]", "'", unicodedata.normalize("NFKC", name).casefold()))
