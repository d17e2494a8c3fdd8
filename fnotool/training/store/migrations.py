"""Bringing the header of a model file of an earlier format version up to the present one."""

from typing import Any

from fnotool.base.presets import Tree, merge


def _from_version_1(header: Tree, state: Tree | None) -> tuple[Tree, Tree | None]:
    """Its fields stay scalars, as they were trained. Its runs told samples apart by their first three frames."""
    first_split: Tree = {"data": {"split_version": 1}}
    changes: Tree = {"format_version": 2, "config": first_split}
    if header["problem"] and (pde := header["config"]["data"].get("pde")):
        ends = [["open" if pde["name"] == "shallow-water" else "wall"] * 2] * len(header["problem"]["grid"])
        changes["problem"] = {"generator": pde, "boundaries": ends}
    if state is None:
        return merge(header, changes), None
    # A checkpoint had the score of the weights that its run would keep, which were not its own.
    return merge(header, changes | {"validation": None}), merge(state, {"overrides": first_split})


def _from_version_2(header: Tree, state: Tree | None) -> tuple[Tree, Tree | None]:
    """A run goes on reading and splitting its data as it did."""
    split: Tree = {"data": {"split_version": header["config"]["data"].get("split_version", 2)}}
    return merge(header, {"format_version": 3, "config": split}), state and merge(state, {"overrides": split})


def _from_version_3(header: Tree, state: Tree | None) -> tuple[Tree, Tree | None]:
    """A surrogate's run goes on without `keep_mean`, which `auto` might now choose for it."""
    unchosen: Tree = {"overrides": {"task": {"keep_mean": []}}} if header["problem"] else {}
    return header | {"format_version": 4}, state and merge(state, unchosen)


def migrate(header: Any, state: Any) -> tuple[Tree, Tree | None]:
    """`state` is what a resumable file adds."""
    if header["format_version"] == 1:
        header, state = _from_version_1(header, state)
    if header["format_version"] == 2:
        header, state = _from_version_2(header, state)
    if header["format_version"] == 3:
        header, state = _from_version_3(header, state)
    return header, state
