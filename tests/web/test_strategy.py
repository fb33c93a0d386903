"""The page of the parallel strategy."""

import pytest

from commands import serving
from samples import mindspore as ms

BY = " \N{MULTIPLICATION SIGN} "


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("strategy")
    ms.profile(folder / "runs/job", *map(ms.strategy, range(4)))
    with serving(folder / "runs", "--data-dir", folder / "data", "--workers", 1) as client:
        yield client


def test_stages_sharding_and_communication(visitor):
    page = visitor.open("runs/job/strategy")
    assert [row[:4] for row in visitor.rows("Stages")] == [["0", "0-1", "3", "1"], ["1", "2-3", "3", "1"]]
    assert len(visitor.rows("Operators")) == 3
    page.get_by_label("Show").select_option("sharded")
    (product,) = visitor.rows("Operators")
    assert product[1:5] == ["Default/net/MatMul-op30", f"1{BY}1; 2{BY}1", f"32{BY}16", "AllGather (redistribution)"]
    page.get_by_label("Stage", exact=True).select_option("1")
    gather = ["AllGather", "Redistribution", "Default/net/MatMul-op30", "Default/net/ReLU-op90", "2-2, 2-3"]
    assert visitor.rows("Communication")[0][1:6] == gather
