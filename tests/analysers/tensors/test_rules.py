import json
import re
from typing import Annotated

import numpy as np
import pytest
from fastapi import FastAPI, Query
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pydantic import BaseModel, TypeAdapter, ValidationError

from tracelens.analysers.tensors.difference import TensorDifference, tensor_difference
from tracelens.analysers.tensors.slicing import tensor_slice
from tracelens.api.problems import answer_errors_with_problems
from tracelens.model.errors import ParameterError
from tracelens.model.tensors import Dims, Number, Shape, Tolerance


class Selection(BaseModel):
    dims: Dims | None = None
    tolerance: Tolerance = 0


@pytest.fixture(scope="module")
def client():
    app = FastAPI()
    answer_errors_with_problems(app)

    @app.get("/diff")
    def diff(query: Annotated[Selection, Query()]) -> TensorDifference:
        return tensor_difference(np.ones((2, 400, 400)), np.zeros((2, 400, 400)), query.dims, query.tolerance)

    return TestClient(app)


@pytest.mark.parametrize(
    ("query", "rule"),
    [
        ({"dims": "0,:,:"}, "brackets are required"),
        ({"dims": "[0,:]"}, "one item is needed for each axis"),
        ({"dims": "[:,:,:]"}, "at most 2 axes"),
        ({"dims": "[2,0,0]"}, "within the shape"),
        ({"dims": "[-3,0,0]"}, "within the shape"),
        ({"dims": "[0,::0,0]"}, "cannot be 0"),
        ({"dims": "[0,1:2:3:4,0]"}, "start:stop:step"),
        ({"dims": "[0,,0]"}, "start:stop:step"),
        ({"dims": "[0,1_0,0]"}, "start:stop:step"),
        ({"dims": "[0,:,:]"}, "at most 100,000 elements"),
        ({"tolerance": -0.1}, "greater than or equal to 0"),
        ({"tolerance": 1.1}, "less than or equal to 1"),
        ({"tolerance": "nan"}, "finite"),
    ],
    ids=str,
)
def test_a_breach_is_a_422_that_names_the_rule(client, query, rule):
    response = client.get("/diff", params=query)
    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"{next(iter(query))}: ")
    assert rule in response.json()["detail"]


def test_openapi_shows_the_rules(client):
    dims, tolerance = (item["schema"] for item in client.app.openapi()["paths"]["/diff"]["get"]["parameters"])
    assert "100,000 elements" in json.dumps(dims)
    assert re.search(dims["anyOf"][0]["pattern"], "[0, -1, 1:10, :]")
    assert not re.search(dims["anyOf"][0]["pattern"], "0, 1")
    assert (tolerance["minimum"], tolerance["maximum"]) == (0, 1)


def test_without_dims_the_first_plane_is_cut_to_the_cap(client):
    answer = client.get("/diff").json()
    assert (answer["dims"], answer["shape"]) == ("[0, :250, :]", [250, 400])


BOUNDS = st.none() | st.integers(-7, 7)
ITEMS = st.integers(-6, 6) | st.builds(slice, BOUNDS, BOUNDS, BOUNDS.filter(lambda step: step != 0))


@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
def test_slicing_agrees_with_numpy(data, shape):
    tensor = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    for _ in range(10):
        index = tuple(data.draw(ITEMS) for _ in shape)
        items = [f"{i.start}:{i.stop}:{i.step}".replace("None", "") if isinstance(i, slice) else str(i) for i in index]
        dims = f"[{', '.join(items)}]"
        try:
            expected = tensor[index]
        except IndexError:
            expected = None
        if expected is None or expected.ndim > 2:
            with pytest.raises(ParameterError):
                tensor_slice(tensor, dims)
        else:
            ours = tensor_slice(tensor, dims)
            assert (ours.shape, ours.data) == (list(expected.shape), expected.tolist())


@pytest.mark.parametrize("text", ["1,3,8", "[1, 3, 8]", "(1,3,8)", [1, 3, 8]])
def test_a_shape_is_text_or_a_list(text):
    assert TypeAdapter(Shape).validate_python(text) == (1, 3, 8)


@pytest.mark.parametrize("text", ["", "1,,2", "0,1", "-1,2", "1.5", [], [True], 3, "1," * 40])
def test_a_bad_shape_names_the_rule(text):
    with pytest.raises(ValidationError, match="as in 1,3,224,224"):
        TypeAdapter(Shape).validate_python(text)


def test_non_finite_numbers_survive_json():
    numbers = TypeAdapter(list[Number])
    text = numbers.dump_json([1.5, np.nan, np.inf, -np.inf])
    assert json.loads(text) == [1.5, "NaN", "Infinity", "-Infinity"]
    np.testing.assert_array_equal(numbers.validate_json(text), [1.5, np.nan, np.inf, -np.inf])
