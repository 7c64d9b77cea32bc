"""Runs one case: tries every contender, checks its answer, and races those that stand a chance."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

import pointops
from pointops import reference
from pointops._native import _C

from . import agreement, timing
from .cases import Case
from .contender import Contender
from .data import Data
from .memory import extra_bytes
from .peers.environment import Environment
from .problems import BUILDERS
from .problems.problem import Problem

HOPELESS = 4  # A rival this many times slower than the best keeps its first timing.
OUT_OF_REACH = 10  # A slow rival this far behind another is not tried at further settings.
REFERENCE_GROUPS = ("paper", "video", "ragged", "small", "overhead")
UNROLLS_SAMPLING = ("fps", "patchify", "tube_query")  # Compiling their references would take minutes.


@dataclass(frozen=True)
class Method:
    rounds: int  # Of interleaved turns. With none, a time is that of a call or two.
    rivals: bool
    compiled: bool  # Whether the compiled references are among the rivals.
    algorithms: bool


@dataclass
class Timing:
    name: str
    setting: str
    seconds: float = math.inf
    graph_seconds: float | None = None
    agrees: bool = True
    error: str = ""

    @property
    def is_rival(self) -> bool:
        return not self.name.startswith("pointops") and not self.error


@dataclass
class Row:
    case: Case
    timings: list[Timing]  # pointops comes first.
    bytes_per_point: float | None = None

    @property
    def ours(self) -> Timing:
        return self.timings[0]

    @property
    def rivals(self) -> list[Timing]:
        """Fastest first. One whose answer differs still counts against pointops."""
        return sorted((one for one in self.timings if one.is_rival), key=lambda one: one.seconds)

    @property
    def speedup(self) -> float | None:
        return self.rivals[0].seconds / self.ours.seconds if self.rivals else None

    @property
    def graph_speedup(self) -> float | None:
        """A rival that cannot be captured competes with its eager time."""
        if not (self.rivals and self.ours.graph_seconds):
            return None
        return (
            min(min(one.seconds, one.graph_seconds or math.inf) for one in self.rivals)
            / self.ours.graph_seconds
        )

    def seconds(self, name: str) -> float | None:
        return next((one.seconds for one in self.timings if one.name == name and not one.error), None)


def _forced(algorithm: str, run: Callable[[], Any]) -> Any:
    _C.set_algorithm(algorithm)
    try:
        return run()
    finally:
        _C.set_algorithm("auto")


def _contenders(
    case: Case, problem: Problem, environment: Environment, method: Method
) -> Iterator[Contender]:
    ours, plain = partial(problem.call, pointops), partial(problem.call, reference)
    yield Contender("pointops", ours, capturable=problem.capturable)
    if problem.pairs and (method.algorithms or case.curve):
        yield Contender("pointops tree", partial(_forced, "tree", ours))
        if problem.pairs <= 10 * environment.max_pairs:
            yield Contender("pointops scan", partial(_forced, "scan", ours))
    if (
        not method.rivals or case.group == "degenerate"
    ):  # Its target is pointops' own time on an ordinary cloud.
        return
    yield from problem.rivals()
    if case.group in REFERENCE_GROUPS and problem.pairs <= environment.max_pairs:
        yield Contender("reference", plain, capturable=problem.capturable)
        if method.compiled and case.group == "paper" and case.op not in UNROLLS_SAMPLING:
            torch.compiler.reset()
            yield Contender(
                "compiled reference", partial(torch.compile(problem.call), reference), capturable=True
            )


def _with_backward(contender: Contender, inputs: tuple[Tensor, ...]) -> Contender:
    """Its result becomes the forward one followed by the gradients."""
    seed: list[Tensor] = []

    def step(result: Any) -> Any:
        out = result if isinstance(result, Tensor) else result[-1]
        if not seed:
            seed.append(torch.ones(out.shape, device=out.device))
        return result, torch.autograd.grad(out, inputs, seed[0])

    return contender.then(step)


def _agrees(case: Case, problem: Problem, result: Any, ours: Any) -> bool:
    result, ours = tree_map_only(Tensor, Tensor.detach, (result, ours))
    if problem.agrees:
        return problem.agrees(result[0] if case.backward else result)
    return all(map(agreement.close, tree_leaves(result), tree_leaves(ours)))


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _try_all(
    contenders: Iterator[Contender], device: torch.device, agrees: Callable[[Any, Any], bool], duration: float
) -> list[tuple[Contender, Timing]]:
    """Each name's best setting."""
    best: dict[str, tuple[Contender, Timing]] = {}
    answers: dict[str, Any] = {}
    for contender in contenders:
        name = contender.name
        leader = min((one.seconds for _, one in best.values() if one.is_rival), default=math.inf)
        if name in answers and best[name][1].seconds > max(OUT_OF_REACH * leader, 0.1):
            continue
        try:
            seconds, answer = timing.trial(contender.run, device, duration)
        except Exception as error:
            if name.startswith("pointops"):
                raise
            best.setdefault(name, (contender, Timing(name, contender.setting, error=_describe(error))))
            continue
        if name not in best or seconds < best[name][1].seconds:
            best[name], answers[name] = (contender, Timing(name, contender.setting, seconds)), answer
    for name in list(answers)[1:]:
        contender, result = best[name]
        result.agrees = agrees(contender.finish(answers[name]), answers["pointops"])
    return list(best.values())


def _replay_seconds(
    contender: Contender, device: torch.device, agrees: Callable[[Any], bool]
) -> float | None:
    try:
        replay, answer = timing.capture(contender.run)
    except RuntimeError:
        return None
    # A kernel launched on another stream is missing from the graph, which then looks fast.
    return (
        timing.turn(replay, device, timing.trial(replay, device)[0])
        if agrees(contender.finish(answer))
        else None
    )


def measure(case: Case, data: Data, environment: Environment, method: Method) -> Row:
    torch.manual_seed(0)
    device = environment.device
    move = cache(lambda tensor: tensor.to(device))  # A cloud that searches itself stays one tensor.
    arguments = tree_map_only(Tensor, move, case.make(data))
    problem = BUILDERS[case.op](environment, case.backward, **arguments)
    contenders = _contenders(case, problem, environment, method)
    if case.backward:
        contenders = (_with_backward(contender, problem.inputs) for contender in contenders)
    agrees = partial(_agrees, case, problem)
    tried = _try_all(contenders, device, agrees, timing.TRIAL if method.rounds else 0)
    row = Row(case, [result for _, result in tried])

    limit = HOPELESS * max(row.ours.seconds, row.rivals[0].seconds if row.rivals else 0)
    racing = [(contender, result) for contender, result in tried if result.seconds <= limit]
    runs, estimates = zip(*((contender.run, result.seconds) for contender, result in racing), strict=True)
    for (_, result), seconds in zip(
        racing, timing.interleave(list(runs), list(estimates), device, method.rounds), strict=True
    ):
        result.seconds = seconds
    if device.type == "cuda":
        ours = tree_map_only(Tensor, Tensor.detach, runs[0]())
        for contender, result in tried:
            if contender.capturable and result.seconds < 0.1:
                result.graph_seconds = _replay_seconds(contender, device, partial(agrees, ours=ours))
    if case.group == "scale" and (extra := extra_bytes(runs[0], device)) is not None:
        points = sum(arguments[name].shape[1] for name in ("points", "x", "y") if name in arguments)
        return replace(row, bytes_per_point=extra / points)
    return row
