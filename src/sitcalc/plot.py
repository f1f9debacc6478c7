"""Pictures of posteriors, traces and trajectories, by the matplotlib of the `plot` extra."""

from __future__ import annotations

import io
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sitcalc.errors import QueryError
from sitcalc.files import PathLike, write_whole
from sitcalc.terms.values import spell_python

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sitcalc.queries.belief import Belief
    from sitcalc.queries.posterior import JointPosterior, Posterior
    from sitcalc.queries.trajectory import Trajectory

FORMATS = ("png", "svg", "pdf")

_POINTS = 601
_MAP_SAMPLES = 400_000
_MAP_CELLS = 80
_MOST_TICKS = 40
_ELLIPSES = 40


class Drawable(Protocol):
    def plot(self, ax: Axes | None = None) -> Axes: ...


def can_plot() -> bool:
    return find_spec("matplotlib") is not None


def plot_posterior(posterior: Posterior, ax: Axes | None, **style: Any) -> Axes:
    """`style`, such as `label` and `color`, is matplotlib's for a line."""
    ax = ax or _current_axes()
    atoms = posterior.atoms
    has_density = sum(atoms.values()) < 1 - 1e-9
    has_symbols = any(isinstance(value, bool | str) for value in atoms)
    if has_density and has_symbols:
        raise QueryError(
            f"`{posterior.name}` is partly a symbol and partly real, so it has no axis"
        )
    if has_density:
        points = _span(posterior)
        density = posterior.pdf(points)
        (line,) = ax.plot(points, density, **style)
        ax.fill_between(points, density, color=line.get_color(), alpha=0.12, linewidth=0)
        style = {"color": line.get_color()}
    if atoms:
        places = list(map(_spelt, atoms)) if has_symbols else list(atoms)
        dots = {"marker": "o", "markersize": 6 if len(atoms) <= _MOST_TICKS else 2}
        (heads,) = ax.plot(places, list(atoms.values()), **{**dots, **style, "linestyle": ""})
        ax.vlines(places, 0, list(atoms.values()), color=heads.get_color())
    shown = {*ax.get_ylabel().split(" and "), "density" * has_density, "mass" * bool(atoms)}
    ax.set_ylabel(" and ".join(sorted(shown & {"density", "mass"})))
    ax.set_xlabel(_spelt(posterior.name))
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False)
    return ax


def plot_joint(joint: JointPosterior, ax: Axes | None, **style: Any) -> Axes:
    """Discrete pairs are drawn exactly, and others as a histogram of draws."""
    if len(joint.marginals) != 2:
        raise QueryError(f"a map shows two expressions, not {len(joint.marginals)}")
    ax = ax or _current_axes()
    is_discrete = all(sum(marginal.atoms.values()) > 1 - 1e-9 for marginal in joint.marginals)
    if is_discrete:
        columns = list(zip(*joint.atoms, strict=True))
        weights = np.array(list(joint.atoms.values()))
    else:
        columns = list(joint.sample(_MAP_SAMPLES, seed=0).T)
        weights = np.full(_MAP_SAMPLES, 1 / _MAP_SAMPLES)
    (xs, x_edges), (ys, y_edges) = (
        _binned(marginal, column, axis)
        for marginal, column, axis in zip(
            joint.marginals, columns, (ax.xaxis, ax.yaxis), strict=True
        )
    )
    masses = np.histogram2d(xs, ys, [x_edges, y_edges], weights=weights)[0].T
    shown = masses / np.outer(np.diff(y_edges), np.diff(x_edges))
    mesh = ax.pcolormesh(x_edges, y_edges, shown, **{"cmap": "Blues", "rasterized": True, **style})
    ax.figure.colorbar(mesh, ax=ax, label="mass" if is_discrete else "density")
    return ax


def plot_trace(beliefs: Sequence[Belief], formula: str, ax: Axes | None, **style: Any) -> Axes:
    from matplotlib.ticker import MaxNLocator

    ax = ax or _current_axes()
    values, errors = np.array(beliefs), np.array([belief.error for belief in beliefs])
    marker = "o" if len(values) <= _MOST_TICKS else ""
    (line,) = ax.plot(values, **{"marker": marker, "label": _spelt(formula), **style})
    steps, colour = np.arange(len(values)), line.get_color()
    ax.fill_between(steps, values - errors, values + errors, color=colour, alpha=0.2, linewidth=0)
    ax.set(xlabel="actions done", ylabel="belief", ylim=(-0.03, 1.03))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def plot_bands(trajectory: Trajectory, ax: Axes | None, **style: Any) -> Axes:
    """Each mean against the actions done, with two deviations on either side."""
    ax, steps = ax or _current_axes(), np.arange(len(trajectory))
    columns = zip(trajectory.names, trajectory.mean.T, 2 * trajectory.deviation.T, strict=True)
    for name, mean, reach in columns:
        (line,) = ax.plot(steps, mean, **{"label": _spelt(name), **style})
        colour = line.get_color()
        ax.fill_between(steps, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0)
    ax.set_xlabel("actions done")
    ax.legend(frameon=False)
    return ax


def plot_path(trajectory: Trajectory, ax: Axes | None, **style: Any) -> Axes:
    """The first two means against each other, with some ellipses of two deviations."""
    if len(trajectory.names) < 2:
        raise QueryError("a path in the plane needs two expressions")
    ax, means = ax or _current_axes(), trajectory.mean[:, :2]
    (line,) = ax.plot(*means.T, **style)
    rows = np.unique(np.linspace(0, len(means) - 1, _ELLIPSES).astype(int))
    variances, axes = np.linalg.eigh(trajectory.covariance[rows, :2, :2])
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = 2 * np.array([np.cos(angles), np.sin(angles)])
    for outline in means[rows, :, None] + axes * np.sqrt(variances.clip(min=0))[:, None] @ circle:
        ax.fill(*outline, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=_spelt(trajectory.names[0]), ylabel=_spelt(trajectory.names[1]))
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False)
    extents = np.ptp(means, axis=0)
    if extents.max() < 10 * extents.min():
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def picture(drawable: Drawable, kind: str) -> bytes:
    """Drawn without pyplot, so that no window opens and no notebook shows it twice."""
    _require_matplotlib()
    from matplotlib.figure import Figure

    figure, content = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    drawable.plot(figure.subplots())
    figure.savefig(content, format=kind, dpi=120)
    return content.getvalue()


def save_plot(drawable: Drawable, path: PathLike) -> None:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise QueryError(f"{path}: a plot is written as .png, .svg or .pdf")
    write_whole(path, picture(drawable, kind))


def _current_axes() -> Axes:
    _require_matplotlib()
    import matplotlib.pyplot

    return matplotlib.pyplot.gca()


def _require_matplotlib() -> None:
    if not can_plot():
        raise QueryError("plots need matplotlib. Install it with: pip install matplotlib")


def _span(posterior: Posterior) -> Any:
    """Points over nearly all the weight, closer together where most of it is."""
    marks = np.unique(posterior.quantile([0.0005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.9995]))
    margin = 0.05 * (marks[-1] - marks[0]) or 1.0
    even = np.linspace(marks[0] - margin, marks[-1] + margin, _POINTS)
    close = np.interp(np.linspace(0, len(marks) - 1, _POINTS), np.arange(len(marks)), marks)
    return np.union1d(even, close)


def _binned(marginal: Posterior, column: Any, axis: Any) -> tuple[Any, Any]:
    """Where each value goes on `axis`, and the edges of the cells."""
    axis.set_label_text(_spelt(marginal.name))
    atoms = list(marginal.atoms)
    if sum(marginal.atoms.values()) > 1 - 1e-9:
        places = {value: place for place, value in enumerate(atoms)}
        every = -(-len(atoms) // 12)
        axis.set_ticks(range(0, len(atoms), every), list(map(_spelt, atoms[::every])))
        return [places.get(value, -1) for value in column], np.arange(len(atoms) + 1) - 0.5
    values = np.asarray(column, np.float64)
    low, high = np.quantile(values, [0.0005, 0.9995])
    margin = 0.08 * (high - low) or 1.0
    return values, np.linspace(low - margin, high + margin, _MAP_CELLS + 1)


def _spelt(value: object) -> str:
    """Matplotlib would read what stands between two dollars as mathematics."""
    return spell_python(value).replace("$", r"\$")
