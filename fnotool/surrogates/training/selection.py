"""Choosing, by held-out rollouts, among the simple models, the network, and both."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, islice

import torch

from fnotool.base.errors import caution
from fnotool.simulations.problem import leaves_out_the_network
from fnotool.surrogates.predictor import Predictor
from fnotool.surrogates.simple import Fitted
from fnotool.surrogates.simple.discovery import fit_equation
from fnotool.surrogates.simple.local import fit_local
from fnotool.surrogates.simple.modal import fit_modal
from fnotool.surrogates.simple.parametric import fit_coefficients, fit_interpolation
from fnotool.surrogates.simple.pool import Pool
from fnotool.surrogates.simple.spectral import fit_spectral
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.training.stability import HORIZONS
from fnotool.surrogates.training.validation import Validation

_LINEAR: dict[str, Callable[[Pool], Iterator[Fitted]]] = {
    "modal": fit_modal,
    "spectral": fit_spectral,
    "local": fit_local,
    "interpolation": fit_interpolation,
}
_WORK_A_MINUTE, _UPDATES_A_MINUTE, _MOST_UPDATES = 1.5e8, 2400, 14400  # Each takes about a tenth of the time.
_ALIKE = 1.25  # Of two errors. Linear models that close are averaged, unless that is worse by more than `_NOISE`.
_NOISE = 1.03
_NETWORK_SHARES, _POOR = (1.0, 0.5), 0.8
_RBF_SUFFICES = 2e-3  # An error at which no network on its coefficients would do better.

Shares = dict[str, float]


@dataclass
class Selection:
    """`read_pool` reads the data for the simple models."""

    model: Surrogate
    validation: Validation
    read_pool: Callable[[], Pool]
    minutes: float
    clock: Callable[[], float]
    linear_seconds: float = 0.0  # That fitting and comparing the linear models took.
    _errors: dict[tuple[tuple[Fitted, float], ...], float] = field(default_factory=dict)  # Of blends.

    @cached_property
    def pool(self) -> Pool:
        return self.read_pool()

    @property
    def _updates(self) -> int:
        return math.ceil(min(_UPDATES_A_MINUTE * self.minutes, _MOST_UPDATES))

    def _error(self, shares: Shares, fitted: Mapping[str, Fitted] = {}) -> float:
        model = self.model.variant(fitted, blend=shares)
        key = tuple((model.fitted[name], share) for name, share in shares.items())
        if key not in self._errors or not leaves_out_the_network(shares):
            error = self.validation.error(model)
            self._errors[key] = error if error is not None and math.isfinite(error) else math.inf
        return self._errors[key]

    def _is_stable(self, shares: Shares, fitted: Mapping[str, Fitted] = {}) -> bool:
        return self.validation.is_stable(self.model.variant(fitted, blend=shares))

    def _fit_linear(self) -> tuple[dict[str, Fitted], dict[str, int], Shares]:
        """The models, which of its kind's offers each is, and their shares."""
        offers: list[tuple[float, int, int, Fitted]] = []
        for name, fit in _LINEAR.items():
            for index, part in enumerate(fit(self.pool)):
                offers.append((self._error({name: 1}, {name: part}), len(offers), index, part))
                if name == "modal" and self._is_stable({name: 1}, {name: part}):
                    break
        kept: dict[str, tuple[float, int, Fitted]] = {}
        for error, _, index, part in sorted(offers):
            if kept and not error < _ALIKE * min(entry[0] for entry in kept.values()):
                break
            if part.name not in kept and self._is_stable({part.name: 1}, {part.name: part}):
                kept[part.name] = error, index, part
        fitted = {name: part for name, (_, _, part) in kept.items()}
        for names in (names for size in range(len(kept), 0, -1) for names in combinations(kept, size)):
            shares, least = dict.fromkeys(names, 1 / len(names)), min(entry[0] for entry in kept.values())
            if len(names) == 1 or self._error(shares, fitted) <= _NOISE * least:
                return {name: fitted[name] for name in names}, {name: kept[name][1] for name in names}, shares
        return {}, {}, {}

    @torch.no_grad()
    def fit_simple(self, beyond_linear: bool, seed: int) -> None:
        """Give the model its linear model; and, `beyond_linear`, an equation or a network on POD coefficients."""
        began = self.clock()
        fitted, offers, shares = self._fit_linear()
        self.linear_seconds = self.clock() - began
        for name, part in fitted.items():
            part.settings["offer"] = offers[name]
        self.model.hold(fitted, linear=shares, base={})
        if not beyond_linear:
            return
        least = self._error(shares) if shares else math.inf
        others: list[Fitted] = list(fit_equation(self.pool, _WORK_A_MINUTE * self.minutes))
        if least > _RBF_SUFFICES and self.pool.problem.varied == self.pool.problem.stated:
            others += filter(None, [fit_coefficients(self.pool, self._updates, seed)])
        for error, _, other in sorted((self._error({x.name: 1}, {x.name: x}), i, x) for i, x in enumerate(others)):
            if error < least and self._is_stable({other.name: 1}, {other.name: other}):
                self.model.hold(fitted | {other.name: other})
                return

    def simple_errors(self) -> dict[str, tuple[float, Shares]]:
        """Of `linear`, and of any other simple model."""
        linear = self.model.problem.linear
        others = {name: {name: 1.0} for name in self.model.simple if name not in linear}
        return {name: (self._error(x), x) for name, x in (({"linear": linear} if linear else {}) | others).items()}

    @torch.no_grad()
    def set_base(self) -> None:
        """The network's output is scaled to what the base leaves. If there is no such model, that is persistence."""
        model, problem = self.model, self.model.problem
        base = (
            problem.linear
            if model.config.base == "linear"
            else {name: 1.0 for name in model.simple if name == "equation"}
        )
        model.hold(model.fitted, base=base)
        model.leftover.copy_(model.change)
        if base and len(samples := self.validation.few):
            first = next(Predictor(model.variant(blend=base), samples.shape[3:], 1).frames(samples, problem.start))
            left = (first - samples.frames[:, problem.start]).transpose(0, 1).flatten(1).square().nanmean(1).sqrt()
            model.leftover.copy_(left.nan_to_num(0, 0).to(model.std).maximum(1e-7 * model.std[: len(left)]))

    def _named(self, name: str) -> str:
        if name != "linear":
            return self.model.fitted[name].description
        return f"the linear model ({' and '.join(self.model.fitted[x].description for x in self.model.problem.linear)})"

    @torch.no_grad()
    def choose(self, trained: bool) -> float | None:
        """Set the model's blend, and give its error. What runs away is passed over. A tie goes to the simpler."""
        model, simple = self.model, self.simple_errors()
        if not len(self.validation.few):
            blend = {} if trained else model.problem.linear
            model.hold(model.fitted, blend=blend, choice="Nothing was held out, so nothing could be compared.")
            return None
        base = next((name for name, (_, shares) in simple.items() if shares == model.problem.base), None)
        network = f"the network, correcting {self._named(base)}" if base else "the network"
        options = [(error, self._named(name), shares) for name, (error, shares) in simple.items()]
        _, partner, shares = min(options, default=(math.inf, "", {}), key=lambda option: option[0])
        for share in _NETWORK_SHARES[: 1 + bool(shares)] if trained else ():
            blend = {name: (1 - share) * weight for name, weight in shares.items() if share < 1}
            mixed = f"{partner} with half of the network's correction" if shares == model.problem.base else None
            name = (mixed or f"the mean of {network} and {partner}") if blend else network
            options.append((self._error(blend), name, blend))
        options.sort(key=lambda option: option[0] * (1 if leaves_out_the_network(option[2]) else _NOISE))
        checked = [{name: 1} for name in model.simple]  # When they were fitted.
        chosen = next((x for x in options if x[0] < math.inf and (x[2] in checked or self._is_stable(x[2]))), None)
        if not chosen:
            model.hold(model.fitted, choice="No model stayed near the training data on a long rollout.")
            caution(f"{model.problem.choice} Train it longer, and keep rollouts short")
            return None
        passed_over, others = options[: options.index(chosen)], options[options.index(chosen) + 1 :]
        text = f"Chose {chosen[1]}, with a held-out error of {chosen[0]:.3g}."
        text += "".join(f" Over {HORIZONS} times the horizon, {name} runs away." for _, name, _ in passed_over)
        text += f" Others: {'; '.join(f'{name}, {error:.3g}' for error, name, _ in others)}." * bool(others)
        model.hold(model.fitted, blend=chosen[2], choice=text)
        if chosen[0] > _POOR and model.problem.varied and not model.problem.steady:
            caution(
                "no model follows these runs. If a source that the data lacks drives them, add it as a forcing, or "
                "predict all frames at once from the parameters: call the time axis c in --axes, and give --target"
            )
        return chosen[0]

    @torch.no_grad()
    def refit(self, one_run: bool, seed: int) -> None:
        """Fit to the held-out data too, where that gains most: the end of one run, or more values of the parameters.

        What a network in use rests on stays as it is.
        """
        model, problem, fitted = self.model, self.model.problem, self.model.fitted
        alone = leaves_out_the_network(problem.blend)
        if not (problem.linear if one_run else alone and problem.blend.keys() & {"interpolation", "coefficients"}):
            return
        if problem.base.keys() & problem.linear.keys() and not alone:
            return
        whole = self.pool.with_none_held()
        for name in problem.linear:
            offers, offer = _LINEAR[name](whole), fitted[name].settings["offer"]
            same = offers if name == "modal" else islice(offers, offer, offer + 1)
            fitted[name] = next((part for part in same if self._is_stable({name: 1}, {name: part})), fitted[name])
            fitted[name].settings["offer"] = offer
        if "coefficients" in problem.blend:
            fitted["coefficients"] = fit_coefficients(whole, self._updates, seed) or fitted["coefficients"]
        model.hold(fitted, refitted=True)
