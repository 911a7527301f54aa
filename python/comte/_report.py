"""A program's figures and operations, and their view in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Report:
    """What a program will cost and how accurate it should be, known before any key exists.

    Attributes:
        log_degree: log2 N.
        scale_bits: log2 of the scale.
        log_pq: The largest log2(PQ), which is what the security bound limits.
        security_bits: 0 for an insecure ring.
        depth: The levels of multiplication on the longest path.
        bootstraps: The ciphertexts bootstrapped in one run.
        keys: The number of evaluation keys.
        key_bytes: Their size as stored.
        memory_bytes: An estimate of the server's memory.
        gpu_seconds: An estimate of one run on an H100.
        cpu_seconds: An estimate of one run on one CPU core.
        expected_error: The absolute error that every output should stay within, before it is rounded to its grid.
        expected_errors: The same for each output.
        master_key_bytes: The size of the master keys that can stand for the evaluation keys, if there is room for any.
        shared: What the client's steps tell every client about the model, as phrases to read.
        gaps: For each comparison, its name and the largest difference that it may leave undecided; 0 if it is exact.
    """

    log_degree: int
    scale_bits: int
    log_pq: float
    security_bits: int
    depth: int
    bootstraps: int
    keys: int
    key_bytes: int
    memory_bytes: int
    gpu_seconds: float
    cpu_seconds: float
    expected_error: float
    expected_errors: tuple[float, ...]
    master_key_bytes: int | None = None
    shared: tuple[str, ...] = ()
    gaps: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Operation:
    """One of a program's operations on a tensor.

    Attributes:
        kind: `input`, `linear`, `multiply`, `polynomial`, `mask` or `bootstrap`. More kinds may be added.
        name: The part of the model that it computes.
        level: The level of its result.
        ciphertexts: The ciphertexts of its result.
        degree: Its degree, if it is a polynomial.
    """

    kind: str
    name: str
    level: int
    ciphertexts: int
    degree: int | None


_WIDTH, _HEIGHT = 720, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 705, 28, 200
_LINE, _MARK = "#2a78c8", "#e0701a"


def notebook_view(summary: str, operations: Sequence[Operation]) -> str:
    """HTML that needs no script, and takes the page's text colour."""
    cell = 'style="text-align:left"'
    rows = (escape(line).partition(" ") for line in summary.splitlines())
    table = "".join(f"<tr><th {cell}>{name}</th><td {cell}>{text.strip()}</td></tr>" for name, _, text in rows)
    return f"<div><table>{table}</table>{_level_plot(operations)}</div>"


def _level_plot(operations: Sequence[Operation]) -> str:
    last, highest = max(len(operations) - 1, 1), max(1, *(operation.level for operation in operations))

    def x(index: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * index / last, 1)

    def y(level: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * level / highest, 1)

    def text(left: float, top: float, words: object, anchor: str = "middle", colour: str = "currentColor") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = [text(x(last / 2), _HEIGHT - 6, "operation"), text(_LEFT - 8, 14, "level", "end")]
    for level in range(0, highest + 1, highest // 8 + 1):
        parts.append(f'<path d="M{_LEFT} {y(level)}H{_RIGHT}" stroke="currentColor" opacity="0.15"/>')
        parts.append(text(_LEFT - 8, y(level) + 4, level, "end"))
    parts += [text(x(index), _BOTTOM + 18, index) for index in range(0, last + 1, last // 10 + 1)]
    points = " ".join(f"{x(index)},{y(operation.level)}" for index, operation in enumerate(operations))
    parts.append(f'<polyline points="{points}" fill="none" stroke="{_LINE}" stroke-width="1.5"/>')
    for index, operation in enumerate(operations):
        look = f'r="4.5" fill="{_MARK}"' if operation.kind == "bootstrap" else f'r="2.5" fill="{_LINE}"'
        kind = escape(operation.kind)
        tip = f"<title>{kind} in {escape(operation.name)}: level {operation.level}</title>"
        parts.append(f'<circle class="{kind}" cx="{x(index)}" cy="{y(operation.level)}" {look}>{tip}</circle>')
    if any(operation.kind == "bootstrap" for operation in operations):
        parts.append(text(_RIGHT, 14, "&#9679; bootstrap", "end", _MARK))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" style="max-width:{_WIDTH}px" '
        f'font-family="sans-serif" font-size="12" role="img" aria-label="Level by operation">{"".join(parts)}</svg>'
    )
