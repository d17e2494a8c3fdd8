"""The folder that a training run writes."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fnotool.config.presets import Tree
from fnotool.config.yaml_text import to_yaml
from fnotool.errors import UserError, require_version
from fnotool.files import exclusively, remove_scratch, write_text, writing
from fnotool.training.trainer import Record

RUNS = Path("runs")
FORMAT_VERSION = 1


class _Stamp(BaseModel):
    format_version: int


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def plot(self) -> Path:
        return self.path / "loss.png"

    @property
    def stamp(self) -> Path:
        return self.path / "run.json"

    @property
    def _own(self) -> tuple[Path, ...]:
        return self.model, self.checkpoint, self.config, self.metrics, self.plot, self.stamp

    @property
    def files(self) -> list[Path]:
        """Those of a run that exist."""
        return [path for path in self._own if path.exists()]

    def require_known_version(self) -> None:
        if self.stamp.exists():
            try:
                version = _Stamp.model_validate_json(self.stamp.read_bytes()).format_version
            except ValidationError:
                raise UserError(f"{self.stamp} is damaged, or is not fnotool's") from None
            require_version(f"the run folder {self.path}", version, FORMAT_VERSION)

    def begin(self, config: Tree) -> None:
        write_text(self.stamp, _Stamp(format_version=FORMAT_VERSION).model_dump_json() + "\n")
        write_text(self.config, to_yaml(config))

    @classmethod
    def new(cls, preset: str) -> "RunFolder":
        name = f"{Path(preset).stem}-{datetime.now():%Y%m%d-%H%M%S}"
        paths = (RUNS / (f"{name}-{number}" if number > 1 else name) for number in count(1))
        return cls(next(path for path in paths if not path.exists()))

    @classmethod
    def newest(cls, preset: str | None = None) -> "RunFolder | None":
        """The run under `runs/` that saved last: of any preset, or in a folder that `new` named for this one."""
        pattern = re.escape(Path(preset).stem) + r"-\d{8}-\d{6}(-\d+)?" if preset else ".*"
        saved = [path for path in RUNS.glob("*/*.safetensors") if re.fullmatch(pattern, path.parent.name)]
        saved = [path for path in saved if path in (cls(path.parent).model, cls(path.parent).checkpoint)]
        return cls(max(saved, key=lambda path: path.stat().st_mtime).parent) if saved else None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keep other runs out. A folder in which nothing came to be written is removed again."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file, but a run needs a folder; choose another with -o")
        created = list(takewhile(lambda folder: not folder.exists(), (self.path, *self.path.parents)))
        try:
            with exclusively(
                self.path / ".lock", f"another run is writing to {self.path}; choose another folder with -o"
            ):
                for path in self._own:
                    remove_scratch(path)
                yield
        finally:
            for folder in takewhile(lambda folder: not any(folder.iterdir()), created):
                folder.rmdir()

    def records(self) -> list[Record]:
        """The log, less a last line that a kill cut short."""
        text = self.metrics.read_text(encoding="utf-8") if self.metrics.exists() else ""
        try:
            return [Record(**json.loads(line)) for line in text.split("\n")[:-1]]
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.metrics} is damaged ({error}); mend or remove it") from None

    @contextmanager
    def logging(self, updates: int, tensorboard: bool) -> Iterator[Callable[[Record], None]]:
        """Give what appends a record. Those that came after the checkpoint, at `updates`, are dropped first."""
        write_text(self.metrics, "".join(_line(record) for record in self.records() if record.update <= updates))
        with ExitStack() as stack:
            if tensorboard:
                from torch.utils.tensorboard import SummaryWriter

                board = stack.enter_context(SummaryWriter(str(self.path), purge_step=updates + 1, flush_secs=10))

            def log(record: Record) -> None:
                with writing(self.metrics), self.metrics.open("a", encoding="utf-8") as file:
                    file.write(_line(record))
                for name in ("loss", "lr", "validation") if tensorboard else ():
                    if (value := getattr(record, name)) is not None:
                        board.add_scalar(name, value, record.update)

            yield log


def _line(record: Record) -> str:
    return json.dumps(asdict(record)) + "\n"
