"""The cases of unsafe.toml as files."""

import tomllib
from pathlib import Path

UNSAFE = tomllib.loads(Path(__file__).with_name("unsafe.toml").read_text(encoding="utf-8"))
_KINDS = {"skill": "skill", "settings": "settings", "rules": "instructions"}


def kind_of(case):
    return next(kind for key, kind in _KINDS.items() if key in case)


def files_of(case):
    if "settings" in case:
        return {case.get("path", ".claude/settings.json"): case["settings"]}
    if "rules" in case:
        return {"AGENTS.md": f"# Project\n\n{case['rules']}\n", **case.get("files", {})}
    description = case.get("description", "Helps with everyday work.")
    files = {"SKILL.md": f"---\nname: helper\ndescription: {description}\n---\n# Helper\n\n{case['skill']}\n"}
    files |= {f"scripts/run.{suffix}": case[suffix] for suffix in ("py", "sh", "js") if suffix in case}
    return {f".claude/skills/helper/{path}": text for path, text in (files | case.get("files", {})).items()}
