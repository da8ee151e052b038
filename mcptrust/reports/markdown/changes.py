"""The account of a change, and its edits to the rules."""

from collections.abc import Mapping, Sequence

from mcptrust.model.report import RuleEdit
from mcptrust.reports.account import ChangedTarget, Statement
from mcptrust.reports.markdown.inline import Page, block, code, some, spans
from mcptrust.reports.markdown.layout import Entry, Group, Line, folded, section
from mcptrust.reports.markdown.words import added, removed, word_diff
from mcptrust.text.escape import plural, shorten

_MAX_OPEN_ITEMS = 8
_MAX_OPEN_LINES = 30
_LABEL_LENGTH = 60


def changed_target(target: ChangedTarget, page: Page) -> Group:
    label = code(shorten(target.name, _LABEL_LENGTH))
    bullets: list[Entry] = []
    new_items: list[Entry] = []
    for statement in target.statements:
        names = [code(shorten(name, _LABEL_LENGTH)) for name in statement.names[:1]]
        part = " › ".join(names if statement.diff else [label, *names])
        lines = [_line("-", statement, page), *(_line("  -", detail, page, plain=True) for detail in statement.details)]
        (new_items if statement.is_new_item else bullets).append(Group("", [*lines, *_diff(statement)], "", part))
    if len(new_items) > _MAX_OPEN_ITEMS:
        new_items = ["\n", folded(f"{len(new_items)} tools, prompts or resources added", new_items)]
    places = some(map(page.place, target.places))
    if [place.path for place in target.places] == [target.name]:
        heading = f"**{target.noun}** {places}"
    else:
        heading = f"**{target.noun} {code(target.name)}**" + f" · {places}" * bool(places)
    return Group(f"{heading}\n\n", bullets + new_items, label=label)


def _line(bullet: str, statement: Statement, page: Page, *, plain: bool = False) -> Line:
    before, after = statement.before, statement.after
    if before is not None and after is not None:
        values = word_diff(before, after)
    elif after:
        # A whole new tool needs no marks to tell what is new in it.
        values = spans(after) if plain or statement.is_new_item or not statement.names else added(after)
    else:
        values = removed(before) if before else []
    words = statement.words.format(*map(code, statement.names)) + ":" * bool(values)
    only = [f"(in {some(map(page.place, statement.only_in))})"] * bool(statement.only_in)
    return Line([f"{bullet} {words}", *values, *only])


def _diff(statement: Statement) -> list[Entry]:
    if not statement.diff:
        return []
    lines = block("diff", statement.diff)
    if len(statement.diff) <= _MAX_OPEN_LINES:
        return [lines, "\n"]
    return ["\n", folded(f"The diff ({plural(len(statement.diff), 'line')})", [lines])]


def rule_edits(edits: Sequence[RuleEdit]) -> Group:
    return section("Edits to the policy and waivers", [_edit(edit) for edit in edits], "\n")


def _edit(edit: RuleEdit) -> Line:
    if edit.key == "waiver":
        what = ["waives" if edit.after else "no longer waives", *_waiver(edit.after or edit.before)]
    else:
        before, after = ("unset" if value is None else value for value in (edit.before, edit.after))
        what = [f"changes {code(edit.key)}:", *word_diff(before, after)]
    return Line([f"- {'✅ Counts now' if edit.applied else '⏳ Does not count yet'}: {code(edit.path)}", *what])


def _waiver(terms: Mapping[str, str]) -> list[str]:
    bounds = [f"{key} {code(terms[key])}" for key in ("server", "path", "tool", "field", "fingerprint") if key in terms]
    reach = f"for {', '.join(bounds)}" if bounds else "**everywhere**"
    until = f" until {code(str(terms['expires']))}" if "expires" in terms else ""
    owner = f", owner {code(terms['owner'])}" if "owner" in terms else ""
    return [f"{code(terms['rule'])} {reach}{until}{owner}. Reason:", *spans(terms["reason"])]
