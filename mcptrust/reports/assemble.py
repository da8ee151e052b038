"""The report step: a verdict, with what was read and where everything stands, becomes the one `Report`."""

from dataclasses import replace
from pathlib import Path

from mcptrust.collect.tree import Collected
from mcptrust.model.report import Report
from mcptrust.reports.line_hash import LineHashes
from mcptrust.reports.locate import locate
from mcptrust.reports.origin import origin_of
from mcptrust.text.source_lines import SourceLines


def assemble(verdict: Report, root: Path, tree: Collected, for_organisation: Collected | None = None) -> Report:
    """The organisation's policy can see files that the repository's excludes."""
    documents = {**(for_organisation.documents if for_organisation else {}), **tree.documents}
    report = replace(
        verdict,
        drift=tree.drift,
        files=tree.records,
        notices=verdict.notices + tree.notices,
        live=tree.live,
        origin=origin_of(root),
        line_hash=LineHashes(tree.files),
        source_line=SourceLines(tree.files.read, documents),
    )
    return locate(report, documents)
