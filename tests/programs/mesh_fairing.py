"""Geometry processing: the bending energy of a closed triangle mesh, at a fixed volume."""

from collections import defaultdict

import numpy as np


def faces_by_edge(faces):
    found = defaultdict(list)
    for number, face in enumerate(faces):
        for a, b in zip(face, np.roll(face, -1)):
            found[tuple(sorted((a, b)))].append(number)
    return np.array(list(found)), np.array(list(found.values()))


def loss(vertices, faces):
    edges, sides = faces_by_edge(faces)
    a, b, c = (vertices[faces[:, k]] for k in range(3))
    normals = np.cross(b - a, c - a)
    volume = np.einsum("ij,ij->", a, normals) / 6
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    bend = np.arccos(np.clip((normals[sides[:, 0]] * normals[sides[:, 1]]).sum(-1), -1, 1))
    lengths = np.linalg.norm(np.subtract(*vertices[edges.T]), axis=-1)
    return lengths @ bend**2 + 10 * (volume - 0.2) ** 2


ARGUMENTS = (
    np.array([[0.0, 0.1, 0.0], [1.0, 0.0, 0.2], [0.1, 1.1, 0.0], [0.2, 0.1, 0.9]]),
    np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]),
)
