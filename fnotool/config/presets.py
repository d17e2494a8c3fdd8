"""Finding, reading and overriding YAML presets. Gives plain dicts, and needs no torch."""

import re
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from fnotool.errors import UsageError, UserError, unknown

Tree = dict[str, Any]

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the presets inside the package; a checkout keeps them beside it.
FOLDER = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "presets"
_BUDGETS = {"epochs", "minutes"}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"key '{key.value}' is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def _find(name: str, beside: Path) -> Path:
    if (beside / name).is_file():
        return beside / name
    if (FOLDER / f"{name}.yaml").is_file():
        return FOLDER / f"{name}.yaml"
    if name.endswith((".yaml", ".yml")):
        raise UserError(f"the preset file {beside / name} does not exist")
    raise UserError(unknown("preset", name, preset_names()))


def read_preset(name: str) -> Tree:
    """The settings of a bundled preset or a YAML file. `NAME+A+B` applies its variants A and B, in that order."""
    tree = _read(name, Path(), ())
    tree.pop("variants", None)
    return tree


def read_variants(name: str) -> dict[str, Tree]:
    return _read(name, Path(), ()).get("variants", {})


def _read(name: str, beside: Path, children: tuple[Path, ...]) -> Tree:
    """Merged over the presets that it `extends`, whose variants it inherits."""
    if (found := re.fullmatch(r"(.+)\+([\w-]+)", name)) and not (beside / name).is_file():
        tree = _read(found[1], beside, children)
        variants = tree.get("variants", {})
        if found[2] not in variants:
            raise UserError(f"preset {found[1]}: {unknown('variant', found[2], variants)}")
        return merge(tree, variants[found[2]])
    path = _find(name, beside)
    if path.resolve() in children:
        raise UserError(f"{path} extends itself")
    try:
        with path.open("rb") as stream:
            tree = yaml.load(stream, _Loader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(tree, dict):
        raise UserError(f"{path} is not a preset: it should hold sections such as `model:` and `train:`")
    variants = tree.get("variants", {})
    if not (isinstance(variants, dict) and all(isinstance(changes, dict) for changes in variants.values())):
        raise UserError(f"{path}: `variants` must give each name its sections, such as `model:`")
    extends = tree.pop("extends", [])
    names = extends if isinstance(extends, list) else [extends]
    parents = [_read(str(parent), path.parent, (*children, path.resolve())) for parent in names]
    return reduce(merge, [*parents, tree], {})


def merge(base: Tree, changes: Tree) -> Tree:
    """`changes` over `base`, section by section. A budget in epochs replaces one in minutes, and the reverse."""
    new_budget = any(changes.get(key) is not None for key in _BUDGETS)
    merged = {key: value for key, value in base.items() if not (new_budget and key in _BUDGETS)}
    for key, value in changes.items():
        both_sections = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_sections else value
    return merged


def parse_overrides(assignments: Iterable[str]) -> Tree:
    """`["train.lr=1e-3"]` as `{"train": {"lr": "1e-3"}}`. Values are YAML."""
    tree: Tree = {}
    for assignment in assignments:
        keys, equals, text = assignment.partition("=")
        if not (keys and equals):
            raise UsageError(f"--set takes KEY=VALUE, as in train.lr=1e-3, not '{assignment}'")
        try:
            value = yaml.load(text, _Loader)
        except yaml.YAMLError as error:
            raise UsageError(f"--set {assignment}: the value is not valid YAML: {error}") from None
        for key in reversed(keys.strip().split(".")):
            value = {key: value}
        tree = merge(tree, value)
    return tree


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """The leaves of `tree` under dotted keys."""
    leaves: Tree = {}
    for key, value in tree.items():
        leaves |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return leaves


def to_yaml(tree: Tree) -> str:
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, width=110)
