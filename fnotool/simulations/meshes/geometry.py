"""What a network is told of each point of a mesh: where it is, how much it stands for, and the boundary near it."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch

from fnotool.simulations.meshes.elements import Elements

_FLAT, _AT_ONCE, _NEIGHBOURS, _LEADING_BITS = 1e-6, 2**20, 6, 22


def spanned_axes(low: np.ndarray, high: np.ndarray) -> list[int]:
    """Those of x, y and z along which points between these corners differ."""
    sides = high - low
    return np.flatnonzero(sides > _FLAT * sides.max()).tolist() or [0]


@dataclass(frozen=True)
class Geometry:
    """In the file's units. The last three are of the nearest node of the boundary, and 0 where that is not known."""

    points: np.ndarray  # (P, 3)
    volumes: np.ndarray  # (P,)
    distance: np.ndarray  # (P,)
    normal: np.ndarray  # (P, 3), outwards.
    curvature: np.ndarray  # (P,)
    dimension: int  # Of the volumes.
    has_boundary: bool


def _measures(nodes: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    """Lengths, areas or volumes."""
    parts = []
    for first in range(0, len(simplices), _AT_ONCE):
        corners = nodes[simplices[first : first + _AT_ONCE]].astype(np.float64)
        edges = (corners[:, 1:] - corners[:, :1]).transpose(1, 0, 2)
        spanned = edges[0] if len(edges) == 1 else np.cross(edges[0], edges[1])
        parts.append(np.abs((spanned * edges[2]).sum(1)) if len(edges) == 3 else np.linalg.norm(spanned, axis=1))
    return np.concatenate(parts) / math.factorial(simplices.shape[1] - 1)


def _hashed(values: np.ndarray) -> np.ndarray:
    """Rows of uint64, each as one."""
    total = np.zeros(len(values), np.uint64)
    for column in values.T:
        total = (total ^ column ^ (total >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        total ^= total >> np.uint64(32)
    return total


def outer_facets(nodes: np.ndarray, simplices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that belong to one simplex alone, and their simplices. Nodes in one place count as one."""
    places, corners = _hashed((nodes.astype(np.float64) + 0.0).view(np.uint64)), simplices.shape[1]
    keys = np.empty(simplices.shape, np.uint64)
    for first in range(0, len(keys), _AT_ONCE):
        own = places[simplices[first : first + _AT_ONCE]]
        keys[first : first + _AT_ONCE] = own.sum(1, keepdims=True) - own  # Of the facet opposite each corner.
    ordered = np.sort(keys, axis=None)
    differs = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    single = ordered[differs[:-1] & differs[1:]]
    del ordered, differs
    # Few facets are single, so a table of their keys' leading bits rules out most of the others.
    leading, shift = np.zeros(2**_LEADING_BITS, bool), np.uint64(64 - _LEADING_BITS)
    leading[single >> shift] = True
    pieces = np.array_split(keys.ravel(), -(-keys.size // _AT_ONCE))
    likely = np.flatnonzero(np.concatenate([leading[(piece >> shift).view(np.int64)] for piece in pieces]))
    found = likely[np.isin(keys.ravel()[likely], single)]
    rows, opposite = np.divmod(found, corners)
    others = (opposite[:, None] + np.arange(1, corners)) % corners
    return simplices[rows[:, None], others], rows


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


def _boundary(nodes: np.ndarray, simplices: np.ndarray, axes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Its facets, and their outward normals. A surface in space is its own boundary."""
    if simplices.shape[1] == 3 == len(axes):
        corners = nodes[simplices]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        return simplices, normals * (np.sign((normals * (corners[:, 0] - nodes.mean(0))).sum()) or 1)
    facets, rows = outer_facets(nodes, simplices)
    corners = nodes[facets].astype(np.float64)
    normals, along = corners[:, 0] - nodes[simplices[rows]].mean(1), list[np.ndarray]()
    for edge in (corners[:, 1:] - corners[:, :1]).transpose(1, 0, 2):
        along.append(_unit(edge - sum((edge * x).sum(1, keepdims=True) * x for x in along)))
        normals -= (normals * along[-1]).sum(1, keepdims=True) * along[-1]
    normals = _unit(normals)
    in_plane = np.linalg.norm(normals[:, axes], axis=1) > 0.5  # A layer one cell thick has no front or back.
    return facets[in_plane], normals[in_plane]


def _at_nodes(nodes: np.ndarray, facets: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boundary's nodes, with their normals and how fast those turn."""
    used, among_used = np.unique(facets.ravel(), return_inverse=True)
    points, numbers = np.unique(nodes[used], axis=0, return_inverse=True)
    numbers = numbers.ravel()[among_used].reshape(facets.shape)
    sums = [np.bincount(numbers.ravel(), np.repeat(part, facets.shape[1]), len(points)) for part in normals.T]
    normal, turning, lengths = _unit(np.column_stack(sums)), np.zeros(len(points)), np.full(len(points), 1e-300)
    for a, b in combinations(numbers.T, 2):
        edges = points[b] - points[a]
        for end in (a, b):
            turning += np.bincount(end, ((normal[b] - normal[a]) * edges).sum(1), len(points))
            lengths += np.bincount(end, np.square(edges).sum(1), len(points))
    return points, normal, turning / lengths


def measure(elements: Elements, on_cells: bool) -> Geometry:
    """Of the nodes, or of the cells' centres. Bare points stand for the more, the farther their neighbours are."""
    from scipy.spatial import KDTree

    nodes, points = elements.nodes, elements.centres() if on_cells else elements.nodes
    axes, none = spanned_axes(points.min(0), points.max(0)), np.zeros(len(points), np.float32)
    if not elements.simplices:
        reach = KDTree(points).query(points, [min(_NEIGHBOURS, len(points) - 1) + 1])[0][:, 0]
        volumes = reach ** len(axes) * (2, math.pi, 4 / 3 * math.pi)[len(axes) - 1] / _NEIGHBOURS
        return Geometry(points, volumes, none, np.zeros(points.shape, np.float32), none, len(axes), False)
    (simplices, owners), dimension = elements.simplices, elements.simplices[0].shape[1] - 1
    sizes = _measures(nodes, simplices)
    if on_cells:
        volumes = np.bincount(owners, sizes, len(points))
    else:
        volumes = sum(np.bincount(corner, sizes, len(points)) for corner in simplices.T) / (dimension + 1)
    if dimension > len(axes):
        volumes, dimension = volumes / np.delete(np.ptp(nodes, axis=0), axes).prod(), len(axes)
    facets, normals = _boundary(nodes, simplices, axes)
    if not len(facets):
        return Geometry(points, volumes, none, np.zeros(points.shape, np.float32), none, dimension, False)
    edge, normal, curvature = _at_nodes(nodes, facets, normals)
    tree = KDTree(edge[:, axes], compact_nodes=False, balanced_tree=False)
    distance, nearest = tree.query(points[:, axes], workers=torch.get_num_threads())
    normal, curvature = (x.astype(np.float32)[nearest] for x in (normal, curvature))
    return Geometry(points, volumes, distance.astype(np.float32), normal, curvature, dimension, True)
