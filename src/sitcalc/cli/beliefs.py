"""Commands that put questions to a theory."""

from __future__ import annotations

import csv
import io
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sitcalc.cli.common import answer, command, remark
from sitcalc.cli.status import clear_status
from sitcalc.cli.theories import (
    Texts,
    accuracy_options,
    also_option,
    history_of,
    history_options,
    load_theory,
    theory_argument,
    theory_options,
)
from sitcalc.errors import SitcalcError, TheoryError
from sitcalc.rounding import rounded_up

if TYPE_CHECKING:
    from sitcalc.history import LogFile
    from sitcalc.plot import Drawable
    from sitcalc.queries.belief import Belief
    from sitcalc.queries.tracker import Tracker
    from sitcalc.queries.trajectory import Trajectory


@command
@theory_argument
@click.argument("formula")
@history_options
@click.option("--given", metavar="FORMULA", help="Condition on this formula as well.")
@click.option("--exact", is_flag=True, help="Give a fraction or a closed form.")
@click.option("--latex", is_flag=True, help="With --exact, write it in LaTeX.")
@click.option("--bounds", is_flag=True, help="Give the lowest and highest belief over all priors.")
@click.option("--each", is_flag=True, help="Give the belief after each action, as it arrives.")
@click.option("--smooth", is_flag=True, help="With --each or --plot, use the later readings too.")
@click.option("--plot", metavar="FILE", help="Draw the belief along the history too.")
@accuracy_options("regression")
@theory_options
def bel(
    theory: str,
    formula: str,
    after: str | None,
    history_file: str | None,
    given: str | None,
    exact: bool,
    latex: bool,
    bounds: bool,
    each: bool,
    smooth: bool,
    plot: str | None,
    also: Texts,
    values: Texts,
    **accuracy: Any,
) -> None:
    """Give the degree of belief in FORMULA after a history.

    \b
    sitcalc bel examples/wall.pl "h =< 5" --after "fwd(-2), sonar(8)"
    """
    from sitcalc.history import read_history

    exact = exact or latex
    if exact + bounds + each > 1:
        raise click.UsageError("--exact, --bounds and --each exclude each other")
    if plot and (exact or bounds or (given and not each)):
        raise click.UsageError("--plot draws a trace: it goes with a plain belief or with --each")
    if smooth and (given or not (each or plot)):
        raise click.UsageError("--smooth goes with --each or --plot, and not with --given")
    history = history_of(after, history_file)
    loaded = load_theory(theory, also, values)
    if exact:
        _exact(loaded.exact(formula, history, given=given), latex)
    elif bounds:
        low, high = loaded.bounds(formula, history, given=given)
        answer(f"{low} {high}", {"low": low, "high": high})
    elif each and not smooth:
        _each(loaded.track(**accuracy), formula, history, given, plot)
    elif plot or smooth:
        actions = read_history(history)
        trace = loaded.trace(formula, actions, smooth=smooth, **accuracy)
        if plot:
            _draw(trace, plot)
        for index, action in enumerate(actions) if each else ():
            _belief(trace[index + 1], index=index, action=action)
        if not each:
            _belief(trace[-1])
    else:
        _belief(loaded.bel(formula, history, given=given, **accuracy))


def _belief(belief: Belief, **more: Any) -> None:
    data = {"belief": belief, "error": belief.error, "method": belief.method}
    is_estimated = belief.method in ("sampling", "linearized")
    answer(belief, data | ({"why": belief.why} if is_estimated else {}) | more)
    if not more:
        _remark_on(belief)


def _remark_on(found: Belief | Trajectory) -> None:
    if found.method == "linearized":
        remark("by linearizing, for which nothing vouches")
    elif found.error > 1e-8:
        remark(f"error at most {rounded_up(found.error, 2)}, by {found.method}")
    if found.method == "sampling":
        remark(found.why)


def _exact(value: Any, latex: bool) -> None:
    import sympy

    data = {"exact": str(value), "latex": sympy.latex(value)}
    if value.is_number and not value.has(sympy.Integral, sympy.Sum):
        data["belief"] = float(value)
    answer(data["latex" if latex else "exact"], data)


def _each(
    tracker: Tracker,
    formula: str,
    history: str | Path | LogFile,
    given: str | None,
    plot: str | None,
) -> None:
    from sitcalc.history import arriving
    from sitcalc.queries.belief import Trace

    clear_status()
    trace = Trace([tracker.bel(formula, given=given)] if plot else [], formula)
    for index, action in enumerate(arriving(history)):
        belief = tracker.do(action).bel(formula, given=given)
        _belief(belief, index=index, action=action)
        if plot:
            trace.append(belief)
    if plot:
        _draw(trace, plot)


def _draw(drawable: Drawable, path: str) -> None:
    from sitcalc.plot import save_plot

    save_plot(drawable, path)


@command
@theory_argument
@click.argument("formula")
@history_options
@click.option("--latex", is_flag=True, help="Write the formula in LaTeX.")
@theory_options
def regress(
    theory: str,
    formula: str,
    after: str | None,
    history_file: str | None,
    latex: bool,
    also: Texts,
    values: Texts,
) -> None:
    """Rewrite FORMULA after a history as one about the start.

    \b
    sitcalc regress examples/wall.pl "h =< 5" --after "fwd(-2)"
    """
    regression = load_theory(theory, also, values).regress(formula, history_of(after, history_file))
    data = {"formula": str(regression), "description": regression.describe()}
    if latex:
        from sitcalc.terms.latex import formula_latex

        data["latex"] = formula_latex(regression.formula)
    answer(data["latex" if latex else "description"], data)


@command
@theory_argument
@click.argument("formula")
@history_options
@click.option("--latex", is_flag=True, help="Write the derivation in LaTeX.")
@theory_options
def explain(
    theory: str,
    formula: str,
    after: str | None,
    history_file: str | None,
    latex: bool,
    also: Texts,
    values: Texts,
) -> None:
    """Derive the belief in FORMULA, one action at a time."""
    derivation = load_theory(theory, also, values).explain(formula, history_of(after, history_file))
    data = {"text": str(derivation), "latex": derivation.latex()}
    answer(data["latex" if latex else "text"], data)


@command
@theory_argument
@click.argument("expressions", metavar="EXPR...", nargs=-1, required=True)
@history_options
@click.option("--plot", metavar="FILE", help="Draw it too, as .png, .svg or .pdf.")
@accuracy_options()
@theory_options
def posterior(
    theory: str,
    expressions: Texts,
    after: str | None,
    history_file: str | None,
    plot: str | None,
    also: Texts,
    values: Texts,
    **accuracy: Any,
) -> None:
    """Give the distribution of EXPR after a history.

    Several expressions have a joint one.

    \b
    sitcalc posterior examples/wall.pl h --after "fwd(4)" --plot h.png
    """
    asked = expressions[0] if len(expressions) == 1 else ", ".join(expressions)
    history = history_of(after, history_file)
    found = load_theory(theory, also, values).posterior(asked, history, **accuracy)
    from sitcalc.queries.summary import describe, summary

    data = summary(found)
    if plot:
        _draw(found, plot)
    answer(describe(data), data)


@command
@theory_argument
@click.argument("expressions", metavar="EXPRS")
@history_options
@click.option("--smooth/--no-smooth", default=True, help="Use the later readings too, or not.")
@click.option("--most-likely", is_flag=True, help="Give the most likely sequence of values.")
@click.option("--plot", metavar="FILE", help="Draw it too, as .png, .svg or .pdf.")
@accuracy_options()
@theory_options
def trajectory(
    theory: str,
    expressions: str,
    after: str | None,
    history_file: str | None,
    smooth: bool,
    most_likely: bool,
    plot: str | None,
    also: Texts,
    values: Texts,
    **accuracy: Any,
) -> None:
    """Give EXPRS at the start and after each action, as CSV.

    Each has a column for its mean and one for its deviation.

    \b
    sitcalc trajectory examples/cart.pl "x, v" --after "tick(_), gps(1.1)"
    """
    from sitcalc.queries.expressions import expressions_in
    from sitcalc.terms.values import spell_python

    if most_likely and (plot or not smooth):
        raise click.UsageError("--most-likely goes with neither --plot nor --no-smooth")
    history, loaded = history_of(after, history_file), load_theory(theory, also, values)
    if most_likely:
        names, rows = expressions_in(expressions), loaded.most_likely(expressions, history)
        spelt = (map(spell_python, row) for row in rows)
        answer(_csv(names, spelt), {"expressions": names, "values": rows})
        return
    found = loaded.trajectory(expressions, history, smooth=smooth, **accuracy)
    if plot:
        _draw(found, plot)
    table = found.table.tolist()
    data = {
        "expressions": found.names,
        "mean": found.mean.tolist(),
        "covariance": found.covariance.tolist(),
        "error": found.error if found.error < math.inf else None,
        "method": found.method,
        "why": found.why,
    }
    answer(_csv(found.headings, table), data)
    _remark_on(found)


def _csv(headings: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """A spreadsheet would take a heading such as `-x` for a formula."""
    safe = [f"({text})" if text[:1] in "=+-@" else text for text in headings]
    writer = csv.writer(content := io.StringIO(), lineterminator="\n")
    writer.writerow(["step", *safe])
    writer.writerows([step, *row] for step, row in enumerate(rows))
    return content.getvalue().removesuffix("\n")


@command
@theory_argument
@also_option
def check(theory: str, also: Texts) -> int:
    """Report every fault of a theory, each with its line."""
    from sitcalc.engine import axioms
    from sitcalc.theory import read_sources

    faults, warnings = axioms.check(read_sources([theory, *also]))
    lines = [str(fault) for fault in faults]
    lines += [str(TheoryError(f"warning: {w.message}", w.path, w.line)) for w in warnings]
    lines += [] if faults else [f"{theory}: no faults"]
    listed = {"faults": list(map(_placed, faults)), "warnings": list(map(_placed, warnings))}
    answer("\n".join(lines), {"ok": not faults, **listed})
    return TheoryError.exit_status if faults else 0


def _placed(error: TheoryError) -> dict[str, Any]:
    return {"path": error.path, "line": error.line, "message": error.message}


@click.command()
@click.argument("theory", required=False)
@also_option
def repl(theory: str | None, also: Texts) -> None:
    """Start SWI-Prolog with library(sitcalc), and with THEORY loaded."""
    from sitcalc.cli.repl import launch

    try:
        sys.exit(launch([theory, *also] if theory else list(also)))
    except SitcalcError as error:
        click.echo(error, err=True)
        sys.exit(error.exit_status)


COMMANDS = [bel, regress, explain, posterior, trajectory, check, repl]
