import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tracelens.analysers.replay.graph import Graph, Pieces, Waits


def graph_of(chains, waits):
    """A chain is its start and the ends of its pieces. A wait is a piece and the piece that it waits for."""
    starts = np.array([start for chain in chains for start in chain[:-1]])
    ends = np.array([end for chain in chains for end in chain[1:]])
    opens = np.array([position == 0 for chain in chains for position in range(len(chain) - 1)])
    pieces, sources = np.array(waits, np.int64).reshape(-1, 2).T
    return Graph(Pieces.filled(len(ends), opens_chain=opens, start=starts, end=ends), Waits.of(pieces, sources))


def test_waiting_is_no_part_of_a_pieces_own_time():
    graph = graph_of([[0, 10, 100, 110], [0, 90]], [(1, 3)])
    assert graph.own_ns.tolist() == [10, 10, 10, 90]
    assert graph.ends(np.array([10, 10, 10, 30])).tolist() == [10, 40, 50, 30]
    assert graph.ends(np.array([10, 10, 10, 0])).tolist() == [10, 20, 30, 0]
    assert graph.path_to(2, since_ns=0)[0].tolist() == [3, 1, 2]


def test_pieces_that_end_at_one_instant_are_visited_in_the_order_of_their_waits():
    graph = graph_of([[0, 50], [0, 50], [0, 50], [0, 50]], [(0, 1), (1, 2), (2, 3)])
    assert graph.cycles_cut == 0
    assert graph.ends(np.array([0, 0, 0, 70])).tolist() == [70] * 4


def test_a_cycle_is_cut_and_the_recording_stands():
    graph = graph_of([[0, 10, 20], [0, 10, 20]], [(0, 3), (2, 1)])
    assert graph.cycles_cut > 0
    assert graph.ends(graph.own_ns).tolist() == [10, 20, 10, 20]


@given(st.data())
def test_whatever_waits_for_what_an_unchanged_replay_is_the_recording_and_less_work_ends_no_later(data):
    chains = data.draw(
        st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=6).map(sorted), min_size=1, max_size=5)
    )
    piece = st.integers(0, sum(len(chain) - 1 for chain in chains) - 1)
    graph = graph_of(chains, data.draw(st.lists(st.tuples(piece, piece), max_size=12)))
    assert graph.ends(graph.own_ns).tolist() == graph.pieces.end.tolist()
    faster = np.array([data.draw(st.integers(0, own)) for own in graph.own_ns.tolist()])
    assert (graph.ends(faster) <= graph.pieces.end).all()
