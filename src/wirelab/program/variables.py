"""A scenario's variables: their values as it is played, and the mistakes that can be found in them beforehand."""

import copy
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError, suggestion
from wirelab._util.source import Source, Where
from wirelab._util.templates import (
    ENV,
    Scope,
    Template,
    TemplateError,
    UnsetVariable,
    from_environment,
    look_up,
    references,
    variable_in,
)
from wirelab.program.rows import Row
from wirelab.program.steps import ScenarioStep, Use, wanted_outcomes

RUN_ID = "run.id"

Sizes = MutableMapping[str, int]  # the variables that are defined, each with the most characters that it can hold


def new_run_id() -> str:
    return f"r{os.urandom(6).hex()}"


class Variables:
    """The variables that an execution starts with. Raises InputError for one that is used but never set."""

    def __init__(
        self, source: Source, given: Mapping[str, str], rows: Sequence[Row], steps: Sequence[ScenarioStep]
    ) -> None:
        self._source = source
        self._given: dict[str, Any] = dict(given)
        columns = _shared_names(rows)
        written = {name: value for name, value in source.data.get("vars", {}).items() if name not in given}
        # A row may use `vars`, and those `vars` that use a row's cells come after it.
        self._before_row: dict[str, Template] = {}
        self._after_row: dict[str, Template] = {}
        for name, value in written.items():
            template = Template(value)
            uses_row = any(variable_in(used, columns) for used in template.names) and name not in columns
            is_late = uses_row or any(variable_in(used, self._after_row) for used in template.names)
            (self._after_row if is_late else self._before_row)[name] = template

        sizes: dict[str, int] = dict.fromkeys((RUN_ID, *given), 0)
        for name in self._before_row:
            sizes[name] = self._size(source, ("vars", name), written[name], sizes)
        sizes |= self._row_sizes(source, ("each",), rows, sizes)
        for name in self._after_row:
            sizes[name] = self._size(source, ("vars", name), written[name], sizes, rows)
        for path, content in source.data.get("files", {}).items():
            self._size(
                source, source.line(("files", path)), [path, content if isinstance(content, str) else ""], sizes, rows
            )
        self._check_steps(steps, sizes, rows)

    def with_values(self, values: Mapping[str, str]) -> "Variables":
        changed = copy.copy(self)
        changed._given = {**self._given, **values}
        return changed

    def new_scope(self, row: Row | None) -> dict[str, Any]:
        scope = {RUN_ID: new_run_id(), **self._given}
        for name, template in self._before_row.items():
            scope[name] = template.render(scope)
        if row:
            scope |= row.render(scope)
        for name, template in self._after_row.items():
            scope[name] = template.render(scope)
        return scope

    def _check_steps(self, steps: Sequence[ScenarioStep], sizes: dict[str, int], scenario_rows: Sequence[Row]) -> None:
        of_use: dict[Use, Sizes] = {}
        for step in steps:
            known: ChainMap[str, int] = ChainMap(sizes)
            rows = [scenario_rows]
            for depth, use in enumerate(step.uses):
                if use not in of_use:
                    of_use[use] = self._use_sizes(use, known, step.uses[:depth])
                known = known.new_child(of_use[use])
            try:
                if step.rows:
                    known = known.new_child(self._row_sizes(step.source, (*step.where, "each"), step.rows, known))
                if step.model.parallel:
                    known = known.new_child({"index": 0})
                self._size(step.source, step.where, {**step.written, "each": None}, known, step.rows, *rows)
            except InputError as error:
                raise _with_uses(error, step.uses) from None
            sizes |= dict.fromkeys(step.model.capture, 0)

    def _use_sizes(self, use: Use, outer: ChainMap[str, int], around: Sequence[Use]) -> Sizes:
        try:
            known = outer.new_child(
                self._row_sizes(use.source, (*use.where, "each"), [use.row] if use.row else [], outer)
            )
            where = (*use.where, "with")
            known |= {name: self._size(use.source, (*where, name), value, known) for name, value in use.given.items()}
            for name in use.defaults:
                known[name] = self._size(use.file, ("vars", name), use.file.data["vars"][name], known)
        except InputError as error:
            raise _with_uses(error, [*around, use]) from None
        return known.maps[0]

    def _row_sizes(self, source: Source, where: Where, rows: Sequence[Row], known: Sizes) -> dict[str, int]:
        sizes = dict.fromkeys(_shared_names(rows), 0)
        for row in rows:
            for name, value in row.cells.items():
                size = self._size(source, row.line, value, known) if row.template else len(str(value))
                if name in sizes:
                    sizes[name] = max(sizes[name], size)
        return sizes

    def _size(self, source: Source, start: Where | int, value: Any, known: Sizes, *tables: Sequence[Row]) -> int:
        """Checks the names that a value uses, and gives its size: variables made of variables multiply."""
        total = len(str(value))
        for inside, name in references(value):
            where = start if isinstance(start, int) else (*start, *inside)
            if variable := variable_in(name, known):
                total += known[variable]
            elif name.startswith(ENV):
                try:
                    self._given[name] = from_environment(name)
                except TemplateError as error:
                    raise source.error(where, str(error)) from None
            else:
                raise _unknown(source, where, name, known, tables)
        if total > limits.FRAME_BYTES:
            cause = f"with its variables filled in, this passes the limit of {limits.FRAME_BYTES // limits.MIB} MiB"
            raise source.error(start, cause)
        return total

    def foresee(self, rows: Sequence[Row], steps: Sequence[ScenarioStep]) -> dict[str, tuple[Source, Where]]:
        """Checks the values that are known before the run. Returns each identity that is named, with its place."""
        identities: dict[str, tuple[Source, Where]] = {}
        each: list[Row | None] = [*rows] or [None]
        for row in each:
            try:
                scopes = Scopes(self.new_scope(row))
            except TemplateError as error:
                raise _in_row(self._source.error(("vars",), str(error)), row) from None
            for step in steps:
                try:
                    for name, key in _foresee_step(step, scopes):
                        identities.setdefault(name, (step.source, (*step.where, key)))
                except InputError as error:
                    raise _in_row(_with_uses(error, step.uses), row) from None
                for name in step.model.capture:
                    scopes.unset(name)
        return identities


class Scopes:
    """The variables of one execution: the scenario's own, and those of the used files that it is inside."""

    def __init__(self, own: dict[str, Any]) -> None:
        self.own = own
        self._entered: list[tuple[Use, dict[str, Any]]] = []

    def of(self, step: ScenarioStep) -> dict[str, Any]:
        """The variables that a step sees. Those of a used file are worked out once, at its first step."""
        scope = self.own
        for depth, use in enumerate(step.uses):
            if depth == len(self._entered) or self._entered[depth][0] is not use:
                self._entered[depth:] = [(use, use.variables(scope))]
            scope = {**scope, **self._entered[depth][1]}
        return scope

    def capture(self, name: str, value: Any) -> None:
        self.unset(name)
        self.own[name] = value

    def unset(self, name: str) -> None:
        for variables in (self.own, *(variables for _, variables in self._entered)):
            variables.pop(name, None)


def _foresee_step(step: ScenarioStep, scopes: Scopes) -> Iterator[tuple[str, str]]:
    """Yields each identity that the step names, with its key. What rests on a capture is left to the run."""
    try:
        scope = scopes.of(step)
    except UnsetVariable:
        scope = {}
    except TemplateError as error:
        raise step.uses[-1].source.error(step.uses[-1].line, str(error)) from None
    each: list[Row | None] = [*step.rows] or [None]
    for row in each:
        local: Scope = scope
        with suppress(UnsetVariable, TemplateError):
            local = {**scope, **row.render(scope)} if row else scope
        where: Where | int = step.outcome_line
        try:
            with suppress(UnsetVariable):
                wanted_outcomes(step.outcome.render(local))
            for where, name in step.fields:  # noqa: B007 - the handler reads it
                with suppress(UnsetVariable):
                    look_up(local, name)
        except TemplateError as error:
            raise _in_row(step.source.error(where, str(error)), row) from None
        for key, template in (("as", step.identity), ("connection", step.connection)):
            if key not in step.written:
                continue
            with suppress(UnsetVariable, TemplateError):
                if identity := template.render(local):
                    yield str(identity), key


def _shared_names(rows: Sequence[Row]) -> set[str]:
    return set(rows[0].cells).intersection(*(row.cells for row in rows)) if rows else set()


def _unknown(
    source: Source, where: Where | int, name: str, known: Sizes, tables: Sequence[Sequence[Row]]
) -> InputError:
    for rows in tables:
        if any(variable_in(name, row.cells) for row in rows):
            lacking = next(row for row in rows if not variable_in(name, row.cells))
            error = lacking.source.error(lacking.line, f"this row has no '{name}', which the step uses")
            line = where if isinstance(where, int) else source.line(where)
            return error if lacking.source is source else InputError(f"{error}\n  used at {source.location(line)}")
    return source.error(where, f"unknown variable '{name}'.{suggestion(name, sorted(known))}")


def _with_uses(error: InputError, uses: Sequence[Use]) -> InputError:
    for use in reversed(uses):
        error = _in_row(InputError(f"{error}\n  used at {use.source.location(use.line)}"), use.row)
    return error


def _in_row(error: InputError, row: Row | None) -> InputError:
    return InputError(f"{error}\n  in the row at {row.source.location(row.line)}") if row else error
