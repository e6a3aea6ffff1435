"""The C statements that make one pixel of a stage."""

from collections.abc import Sequence
from typing import NamedTuple

from clausewright.views.graph import Bounds, Fold, Graph, Map, Step, fits

from .stages import Stage
from .tables import Integer


class Place(NamedTuple):
    """A value of a map, from the corner of the block under the stage's pixel."""

    source: Map
    down: int
    right: int

    def __str__(self) -> str:
        offset = f"_{self.down}_{self.right}".replace("-", "n") if self.down or self.right else ""
        return f"m{self.source.number}{offset}"


class Row(NamedTuple):
    """One that the loop reads, of a stage or else of the image."""

    stage: Stage | None
    down: int

    def __str__(self) -> str:
        return f"{f'stage{self.stage.number}' if self.stage else 'image'}_row{self.down}".replace("-", "_n")


class Body:
    def __init__(self, stage: Stage, graph: Graph, homes: dict[Map, Stage]) -> None:
        self.stage, self._graph, self._homes = stage, graph, homes
        self.loads: dict[Place, Row] = {}
        self.computed: dict[Place, list[Place]] = {}
        waiting = [Place(each, 0, 0) for each in stage.stored]
        while waiting:
            place = waiting.pop()
            if place not in self.loads and place not in self.computed:
                waiting += self._visit(place)

    def _visit(self, place: Place) -> list[Place]:
        home, step = self._homes.get(place.source, self.stage), self._graph.steps.get(place.source)
        if home is not self.stage or step is None:
            self.loads[place] = Row(None if home is self.stage else home, place.down)
            return []
        down, right = place.down * step.stride, place.right * step.stride
        self.computed[place] = [Place(term.source, down + term.down, right + term.right) for term in step.terms]
        return self.computed[place]

    @property
    def rows(self) -> list[Row]:
        return sorted(set(self.loads.values()), key=str)

    @property
    def reads_image(self) -> bool:
        return any(row.stage is None for row in self.loads.values())

    @property
    def operations(self) -> int:
        """About the instructions of a pixel's arithmetic."""
        steps = [self._graph.steps[place.source] for place in self.computed]
        adding = sum(len(step.terms) * (1 if step.fold == Fold.SUM else 2) + 3 * (step.shift > 0) for step in steps)
        weights = [abs(term.weight) for step in steps for term in step.terms]
        long_constants = sum(value >= 1 << 12 for value in (*weights, *(abs(step.start) for step in steps)))
        return adding + 2 * sum(weight > 2 for weight in weights) + 3 * long_constants

    def statements(self) -> list[str]:
        """Each value comes as late as it can, so that few are held at a time."""
        lines: dict[Place, list[str]] = {}
        waiting = [Place(each, 0, 0) for each in reversed(self.stage.stored)]
        while waiting:
            place = waiting.pop()
            if missing := [each for each in self.computed.get(place, ()) if each not in lines]:
                waiting += [place, *reversed(missing)]
            elif place not in lines:
                lines[place] = self._define(place)
                if self._homes.get(place.source) is self.stage and place.down == 0:
                    lines[place].append(f"out[x].{place} = ({Integer.holding(*place.source.bounds)}){place};")
        return [line for each in lines.values() for line in each]

    def _define(self, place: Place) -> list[str]:
        if place in self.computed:
            return _step_lines(str(place), self._graph.steps[place.source], list(map(str, self.computed[place])))
        row, number, channels = self.loads[place], place.source.number, len(self._graph.pixels)
        ratio = self.stage.block // place.source.block
        if row.stage is None:
            return [f"int32_t {place} = {row}[{linear([(ratio * channels, 'x')], place.right * channels + number)}];"]
        return [f"int32_t {place} = {row}[{linear([(ratio, 'x')], place.right)}].m{number};"]


def _step_lines(name: str, step: Step, operands: list[str]) -> list[str]:
    terms = [(term.weight, operand) for term, operand in zip(step.terms, operands, strict=True)]
    if step.fold == Fold.SUM:
        bounds = [term.bounds for term in step.terms]
        lines = [f"int32_t {name} = {exact_sum(terms, bounds, step.start)};"]
        if step.shift:  # C leaves the shift of a negative number to the compiler
            signed = f"{name} < 0 ? ~(~{name} >> {step.shift}) : " * (sum(low for low, _ in bounds) + step.start < 0)
            lines.append(f"{name} = {signed}{name} >> {step.shift};")
        return lines
    least = step.fold == Fold.LEAST
    moot = any(term.bounds[1] <= step.start if least else term.bounds[0] >= step.start for term in step.terms)
    first, *others = [linear([term]) for term in terms] + [str(step.start)] * (not moot)
    choices = (f"{name} = {name} {'<' if least else '>'} {other} ? {name} : {other};" for other in others)
    return [f"int32_t {name} = {first};", *choices]


def exact_sum(terms: Sequence[tuple[int, str]], bounds: Sequence[Bounds], start: int) -> str:
    """Each term and the whole fit 32 bits, but a partial sum may not."""
    lows, highs = zip((start, start), *bounds, strict=True)
    if fits([sum(min(low, 0) for low in lows), sum(max(high, 0) for high in highs)], 32):
        return linear(terms, start)
    return f"(int32_t)({linear([(1, f'(int64_t)({linear([term])})') for term in terms], start)})"


def linear(terms: Sequence[tuple[int, str]], constant: int = 0) -> str:
    parts = [(weight, name if abs(weight) == 1 else f"{abs(weight)} * {name}") for weight, name in terms if weight]
    parts += [(constant, str(abs(constant)))] * (constant != 0)
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]
