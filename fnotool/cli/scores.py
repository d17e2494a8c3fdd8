"""Tables of scores."""

from collections.abc import Sequence
from typing import Any

from fnotool.cli.display import print_table, say

Result = dict[str, Any]


def percent(fraction: float | None) -> str:
    return "undefined" if fraction is None else f"{100 * fraction:.3g}%" if fraction < 1 else f"{fraction:.0%}"


_COLUMNS = {
    "model": ("Model", str),
    "data": ("Data", str),
    "samples": ("Samples", str),
    "scale": ("Scale", "x{:g}".format),
    "rel_l2": ("Relative L2", percent),
    "rel_l2_step_mean": ("Mean by step", percent),
    "psnr": ("PSNR (dB)", "{:.2f}".format),
    "ssim": ("SSIM", "{:.4f}".format),
}


def print_scores(results: Sequence[Result]) -> None:
    """Each result, then its baseline unless a later result has the same one; then the protocols."""
    baselines = [{"data": result["data"], **result["baseline"]} for result in results]
    rows = []
    for index, (result, baseline) in enumerate(zip(results, baselines)):
        rows += [result] if baseline in baselines[index + 1 :] else [result, baseline]
    keys = [key for key in _COLUMNS if any(key in row for row in rows)]
    cells = [[_COLUMNS[key][1](row[key]) if key in row else "" for key in keys] for row in rows]
    print_table([_COLUMNS[key][0] for key in keys], cells)
    for protocol in dict.fromkeys(result["protocol"] for result in results):
        say(f"Protocol: {protocol}")
