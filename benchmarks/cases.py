"""The networks and grids on which fnotool meets neuraloperator."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """Four layers. A steady case has no history; a dynamic one is DSFNO on fnotool's side."""

    grid: tuple[int, ...]
    width: int
    modes: int
    batch: int
    history: int = 0
    steps: int = 1
    dynamic: bool = False

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.grid))}, width {self.width}, {self.modes} modes, batch {self.batch}"


PAPER = Case((64, 64), 20, 12, 20, history=10, steps=40, dynamic=True)
CASES = {
    "1-D small": Case((129,), 32, 16, 32),
    "1-D large": Case((8191,), 64, 16, 10, history=1, steps=2),
    "1-D many modes": Case((3000,), 24, 200, 12),
    "2-D small": Case((33, 47), 24, 8, 8, history=2, steps=5),
    "2-D large": Case((421, 421), 32, 12, 3),
    "2-D wide": Case((75, 58), 90, 7, 6),
    "2-D many modes": Case((150, 250), 16, 40, 4),
    "3-D small": Case((17, 20, 23), 12, 4, 4),
    "3-D large": Case((61, 64, 50), 20, 8, 2, history=1, steps=2),
}
