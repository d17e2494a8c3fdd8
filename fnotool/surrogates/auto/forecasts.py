"""What a few steps from all over the data say about a forecast."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from fnotool.simulations.calendar import DAY, Cycle
from fnotool.simulations.dataset import Dataset
from fnotool.spectral import energies, spectrum_layout
from fnotool.surrogates.simple.discovery import conserved

_MOST_VALUES, _MOST_STEPS, _POINTS = 2**23, 400, 256
_FEWEST_CYCLES, _FEWEST_STEPS_A_CYCLE, _CLOCK_GAIN = 1.9, 3, 0.98
_UNRESOLVED = 1e-5  # Of the mean square of the change.


class Steps:
    """Pairs of frames in their order in time, from the first four fifths of the data, which training may see."""

    def __init__(self, fields: Dataset, outputs: Sequence[str]) -> None:
        names = [*outputs, *(name for name in fields.evolving if name not in outputs)]
        rows = max(fields.samples * 4 // 5, 1)
        starts = max((fields.frames * 4 // 5 if fields.samples == 1 else fields.frames) - 1, 1)
        per_pair = len(names) * math.prod(fields.grid) * max(2, fields.packed_frames / 8)
        count = min(max(int(_MOST_VALUES / per_pair), 24 if fields.calendar else 4), _MOST_STEPS)
        picks = np.unique((np.arange(count) * 0.6180339887 % 1 * rows * starts).astype(int))
        picks = np.arange(rows * starts) if rows * starts <= count else picks
        self._fields, self._count = fields.windows([divmod(pick, starts) for pick in picks.tolist()], 2), len(outputs)
        self._outputs = outputs
        self._pairs = self._fields.read(names, range(len(picks)), range(2))
        self.has_missing = bool(self._pairs.isnan().any())
        self.before = self._pairs[:, 0, : self._count]
        self.change = self._pairs[:, 1, : self._count] - self.before

    def _error(self, waves: Sequence[np.ndarray]) -> float:
        """Of a linear rule for each of some points, fitted to the early steps and tried on the late ones."""
        pairs = self._pairs.flatten(3).double()
        pairs = pairs[..., ~pairs.isnan().all(0).any(0).any(0)]
        pairs = pairs[..., :: math.ceil(pairs.shape[3] / _POINTS) or 1]
        pairs = pairs - pairs.nanmean((0, 1), keepdim=True)
        pairs = (
            (pairs / pairs.square().nanmean((0, 1, 3), keepdim=True).sqrt().clamp_min(1e-200))
            .nan_to_num()
            .movedim(3, 0)
        )
        shared = torch.from_numpy(np.column_stack([np.ones(pairs.shape[1]), *waves])).expand(len(pairs), -1, -1)
        x, y = torch.cat([pairs[:, :, 0], pairs[:, :, 1, self._count :], shared], dim=2), pairs[:, :, 1, : self._count]
        early = 2 * x.shape[1] // 3
        return float((x[:, early:] @ (torch.linalg.pinv(x[:, :early], rtol=1e-6) @ y[:, :early]) - y[:, early:]).norm())

    def clock(self) -> list[Cycle]:
        """The cycles that the data spans often enough, and that help that rule."""
        calendar, times, step = self._fields.calendar, self._fields.times, self._fields.time_step
        if not calendar or times is None or not step:
            return []
        cycles: list[Cycle] = []
        waves: list[np.ndarray] = []
        periods: dict[Cycle, float] = {"day": DAY, "year": calendar.year}
        for cycle, period in periods.items():
            often = np.ptp(times) * calendar.unit >= _FEWEST_CYCLES * 0.8 * period
            if often and _FEWEST_STEPS_A_CYCLE * step * calendar.unit <= period:
                more = [*waves, *(wave(calendar.phase(times[:, 1], cycle)) for wave in (np.cos, np.sin))]
                if self._error(more) < _CLOCK_GAIN * self._error(waves):
                    cycles, waves = [*cycles, cycle], more
        return cycles

    def band(self) -> int:
        """Of periodic fields, the wavenumber along any axis past which hardly anything changes."""
        k = spectrum_layout(tuple(self.change.shape[2:]))[0].abs().amax(0).long()
        energy: Tensor = energies(self.change.double()).sum(0)
        shells = torch.zeros(len(energy), int(k.max()) + 1, dtype=torch.float64).index_add_(1, k, energy)
        beyond = shells.flip(1).cumsum(1).flip(1) / shells.sum(1, keepdim=True).clamp_min(1e-200)
        return int((beyond.amax(0) > _UNRESOLVED).sum())

    def conserved(self) -> list[str]:
        """The fields that keep their mean."""
        return list(compress(self._outputs, conserved(self.before.double(), self.change.double())))

    def renewal(self) -> float:
        """Of periodic fields: the size of a step's change in their slopes, over that of the slopes.

        It is near 1 or above where fine structure moves by its own width in one step.
        """
        weights = spectrum_layout(tuple(self.change.shape[2:]))[0].square().sum(0)
        change, before = ((energies(x.double()) * weights).sum((0, 2)) for x in (self.change, self.before))
        return float((change / before.clamp_min(1e-200)).sqrt().max())
