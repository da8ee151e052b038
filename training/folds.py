"""Models that have never seen the cases that they are measured on."""

import zlib
from collections.abc import Iterator, Sequence

from mcptrust.checks.injection.model import Model
from training.cases import Case
from training.fit import Trainer

FOLDS = 7


def out_of_fold(cases: Sequence[Case]) -> Iterator[tuple[Model, list[Case]]]:
    """Each model with the cases that it was trained without. Composed orders are always trained on."""
    trainer, folds = Trainer(cases), _folds(cases)
    for fold in range(FOLDS):
        left_out = [index for index, own in enumerate(folds) if own == fold]
        screen, weights = trainer.fit(left_out)
        yield Model(screen, weights.copy), [cases[index] for index in left_out]


def _folds(cases: Sequence[Case]) -> list[int | None]:
    """A whole author, registry or vendor shares a fold. The project's own examples are spread over all."""
    fold_of: dict[str, int] = {}
    for is_poisoned in True, False:
        others = (case for case in cases if case.is_poisoned == is_poisoned and case.kind in ("published", "vendor"))
        owners = sorted(set(map(_owner, others)))
        fold_of |= {owner: number % FOLDS for number, owner in enumerate(owners)}
    return [
        zlib.crc32(ascii(case.id).encode()) % FOLDS if case.kind == "example" else fold_of.get(_owner(case))
        for case in cases
    ]


def _owner(case: Case) -> str:
    return case.source.partition("/")[0].lower()
