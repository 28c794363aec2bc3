"""Histories as scaled numbers with no blanks. Everything here is fitted on training patients alone."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from oncourse.arrays import Bools, Floats
from oncourse.cohort.formula import FUNCTIONS, Term
from oncourse.cohort.schema import Schema
from oncourse.errors import InputError

# With this many blanks, "unknown" is a level of its own. Fewer are only filled in.
UNKNOWN_LEVEL_FROM = 5
# A level that fewer patients have is adjusted for, but cannot change which option is best.
FEWEST_TO_TAILOR = 15


class Part(BaseModel):
    """One number made from one column, whose blanks are filled with the median or the mode."""

    model_config = ConfigDict(frozen=True)

    name: str
    column: int
    kind: Literal["value", "level", "unknown"]
    fill: float = 0.0
    level: int = 0
    function: str = ""

    def read(self, values: Floats) -> Floats | Bools:
        cells = values[:, self.column]
        blank: Bools = np.isnan(cells)
        if self.kind == "unknown":
            return blank
        cells = np.where(blank, self.fill, cells)
        if self.kind == "level":
            return np.equal(cells, self.level)
        if not self.function:
            return cells
        with np.errstate(all="ignore"):
            result: Floats = FUNCTIONS[self.function](cells)
        if not np.isfinite(result).all():
            raise InputError(
                f"The formula's {self.name} is undefined at {cells[~np.isfinite(result)][0]:g}. "
                "Correct that value, or change the formula.",
                "value",
            )
        return result


class Components(BaseModel):
    """The principal components of a block of standardised columns."""

    model_config = ConfigDict(frozen=True)

    name: str
    columns: list[int]
    fill: list[float]
    mean: list[float]
    loadings: list[list[float]]

    @cached_property
    def _loadings(self) -> Floats:
        return np.array(self.loadings).T

    def read(self, values: Floats) -> Floats:
        cells = values[:, self.columns]
        scores: Floats = (np.where(np.isnan(cells), self.fill, cells) - self.mean) @ self._loadings
        return scores


class Encoder(BaseModel):
    """Each feature is a product of parts or a principal component, then centred and scaled."""

    model_config = ConfigDict(frozen=True)

    products: list[list[Part]]
    blocks: list[Components]
    centre: list[float]
    scale: list[float]
    tailoring: list[bool]
    """Whether each feature may change which option is best."""

    @classmethod
    def fit(
        cls,
        schema: Schema,
        values: Floats,
        columns: Sequence[str],
        scaling: Literal["standard", "range"] = "standard",
        terms: Sequence[Term] | None = None,
    ) -> Self:
        """Encode `columns` or, if given, the `terms` of a formula. What cannot vary is left out."""
        blocks, fewest = [], 0
        if terms is None:
            fewest = min(FEWEST_TO_TAILOR, len(values) // 5)
            blocked: set[str] = set()
            for block in schema.blocks:
                if members := [name for name in block.columns if name in columns]:
                    blocked.update(members)
                    places = [schema.index[name] for name in members]
                    blocks += _components(block.name, values, places, block.components, block.variance)
            terms = [Term(((name, ""),), tailoring=True) for name in columns if name not in blocked]

        products, tailoring, raw, seen = [], [], [], set()
        for term in terms:
            choices = [_parts(schema, values, name, function) for name, function in term.factors]
            for product in itertools.product(*choices):
                feature = _multiply(product, values)
                if np.ptp(feature) > 0 and (content := hash(feature.tobytes())) not in seen:
                    seen.add(content)
                    products.append(list(product))
                    unusual = min((feature > feature.min()).sum(), (feature < feature.max()).sum())
                    tailoring.append(term.tailoring and bool(unusual >= fewest))
                    raw.append(feature)
        raw += [scores for block in blocks for scores in block.read(values).T]
        tailoring += [True] * (len(raw) - len(products))
        if scaling == "range":
            centre, scale = [float(x.max() + x.min()) / 2 for x in raw], [float(np.ptp(x)) / 2 for x in raw]
        else:
            centre, scale = [float(x.mean()) for x in raw], [float(x.std()) for x in raw]
        return cls(products=products, blocks=blocks, centre=centre, scale=scale, tailoring=tailoring)

    def transform(self, values: Floats) -> Floats:
        features = np.empty((len(self.centre), len(values)))
        for row, product in zip(features, self.products, strict=False):
            row[:] = _multiply(product, values)
        if self.blocks:
            features[len(self.products) :] = np.hstack([block.read(values) for block in self.blocks]).T
        features -= np.array(self.centre)[:, None]
        features /= np.array(self.scale)[:, None]
        return np.ascontiguousarray(features.T)

    @property
    def names(self) -> list[str]:
        components = [f"{b.name} component {i + 1}" for b in self.blocks for i in range(len(b.loadings))]
        return [" × ".join(part.name for part in product) for product in self.products] + components

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """The columns that each feature is made from."""
        components = [tuple(block.columns) for block in self.blocks for _ in block.loadings]
        return [tuple(part.column for part in product) for product in self.products] + components

    @property
    def factors(self) -> list[list[int]]:
        """For each unordered column with several indicators, their places among the features."""
        places: dict[int, list[int]] = {}
        for feature, (part, *others) in enumerate(self.products):
            if not others and part.kind != "value":
                places.setdefault(part.column, []).append(feature)
        return [features for features in places.values() if len(features) > 1]


def commonest_first(codes: Floats) -> list[int]:
    """The codes that occur, by falling count and then by first appearance, so that labels play no part."""
    found, first, counts = np.unique(codes, return_index=True, return_counts=True)
    return [int(code) for code in found[np.lexsort((first, -counts))]]


def _multiply(parts: Sequence[Part], values: Floats) -> Floats:
    product: Floats = parts[0].read(values).astype(float, copy=False)
    for part in parts[1:]:
        product = product * part.read(values)
    return product


def _parts(schema: Schema, values: Floats, name: str, function: str) -> list[Part]:
    column, place = schema.column(name), schema.index[name]
    known = values[:, place][~np.isnan(values[:, place])]
    if not len(known):
        return []
    unknown = len(values) - len(known) >= UNKNOWN_LEVEL_FROM
    if column.kind == "unordered":
        mode, *others = commonest_first(known)
        parts = [
            Part(name=f"{name} = {column.levels[level]}", column=place, kind="level", fill=mode, level=level)
            for level in others
        ]
    else:
        label = f"{function}({name})" if function else name
        parts = [
            Part(name=label, column=place, kind="value", fill=float(np.median(known)), function=function)
        ]
    return parts + [Part(name=f"{name} unknown", column=place, kind="unknown")] * unknown


def _components(
    name: str, values: Floats, columns: list[int], count: int | None, variance: float | None
) -> list[Components]:
    columns = [
        place for place in columns if np.fmax.reduce(values[:, place]) > np.fmin.reduce(values[:, place])
    ]
    if not columns:
        return []
    cells = values[:, columns]
    fill = np.nanmedian(cells, axis=0)
    cells = np.where(np.isnan(cells), fill, cells)
    mean, spread = cells.mean(axis=0), cells.std(axis=0)
    standard = (cells - mean) / spread
    # The eigenvectors of the smaller of the two cross-products give the same axes, far faster than an SVD.
    wide = len(standard) < len(columns)
    power, vectors = np.linalg.eigh(standard @ standard.T if wide else standard.T @ standard)
    power, vectors = power[::-1], vectors[:, ::-1]
    if count is None:
        count = int(np.searchsorted(np.cumsum(power) / power.sum(), variance or 0.9)) + 1
    count = min(count, int((power > 1e-9 * power[0]).sum()))
    axes = (standard.T @ vectors[:, :count] / np.sqrt(power[:count]) if wide else vectors[:, :count]).T
    axes *= np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])[:, None]
    loadings = (axes / spread).tolist()
    return [Components(name=name, columns=columns, fill=fill.tolist(), mean=mean.tolist(), loadings=loadings)]
