"""The normals that the point-to-plane error needs."""

import numpy as np

from o3d_neuralpcc.metrics.nearest import Nearest, Sites, are_measurable

NEIGHBOURS = 20
"""The point itself included. With so many, D2 is that of the RENO paper."""


def given_normals(sites: Sites, normals: np.ndarray | None) -> np.ndarray:
    """A unit vector for each site, or zeros where the cloud has no usable normal."""
    if normals is None or normals.shape[1:] != (3,) or normals.dtype.kind not in "if":
        return np.zeros_like(sites.points)
    chosen = normals[sites.rows]
    vectors = np.where(are_measurable(chosen)[:, None], chosen, 0).astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, np.inf)


def estimate_missing(sites: Sites, normals: np.ndarray) -> None:
    """Replace zeros by the direction in which a site's neighbours spread least, facing the origin as a scan's do."""
    for block in sites.blocks():
        block = block[~normals[block].any(axis=1)]
        offsets = sites.points[sites.search(sites.points[block], NEIGHBOURS)[1]]
        offsets -= offsets.mean(axis=1, keepdims=True)
        thinnest = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0]
        faces_away = (thinnest * sites.points[block]).sum(axis=1, keepdims=True) > 0
        normals[block] = np.where(faces_away, -thinnest, thinnest)


def transferred(normals: np.ndarray, forth: Nearest, back: Nearest) -> np.ndarray:
    """For each site of B, the mean normal of the sites of A that it is nearest to, or else of those nearest to it."""
    is_reached = np.zeros(len(back.sites), bool)
    is_reached[forth.links[1]] = True
    givers, takers = np.hstack([forth.links, back.links[::-1, ~is_reached[back.links[0]]]])
    sums = np.column_stack([np.bincount(takers, column[givers]) for column in normals.T])
    return sums / np.bincount(takers)[:, None]
