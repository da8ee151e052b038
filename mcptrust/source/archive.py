"""The source analysis for a package's archive."""

from collections.abc import Mapping

from mcptrust.model.surface import Observation


def analyse_archive(files: Mapping[str, bytes]) -> Observation:
    return Observation()
