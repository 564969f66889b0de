import numpy as np
import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file in a temporary folder, and returns its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def edges_of():
    """Returns a data set's weights by (sender's id, receiver's id), without loops."""

    def edges_of(data):
        graph, ids = data.graph, data.node_ids.tolist()
        parts = (np.asarray(p).tolist() for p in (graph.senders, graph.receivers, graph.weights))
        return {(ids[s], ids[r]): w for s, r, w in zip(*parts, strict=True) if s != r}

    return edges_of
