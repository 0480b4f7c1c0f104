"""Pictures, read back from their SVG by position, as a person reads them."""

import doctest
import re
import runpy
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from properties import for_all
from trees import trees

import shadowref as sr
from shadowref import viz

ROOT = Path(__file__).parents[2]


def parse(picture):
    return ElementTree.fromstring(re.sub(' xmlns="[^"]*"', "", picture.svg))


def texts(element, x=0.0, y=0.0):
    """Give each text with its place."""
    if move := re.fullmatch(r"translate\((.*) (.*)\)", element.get("transform", "")):
        x, y = x + float(move[1]), y + float(move[2])
    if element.tag == "text":
        yield element.text, x + float(element.get("x")), y + float(element.get("y"))
    for child in element:
        yield from texts(child, x, y)


def words(picture):
    return [word for word, _, _ in texts(parse(picture))]


def edges(rect):
    x, y, width, height = (float(rect.get(k)) for k in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


def under(rect, drawing):
    """List the texts that lie in a rectangle."""
    left, top, right, bottom = edges(rect)
    placed = [text for child in drawing for text in texts(child)]
    return [w for w, x, y in placed if left < x < right and top < y < bottom]


def lights(picture):
    """For each output cell: its value, the input values that it lights, and if now."""
    drawing = parse(picture).find("g")
    layers = list(drawing.find("g[@class='srv-cells']"))
    found = []
    for target, layer in zip(layers[::2], layers[1::2], strict=True):
        *inputs, output = [under(rect, drawing)[0] for rect in layer.iter("rect")]
        assert under(target, drawing) == [output]
        found.append((output, inputs, layer.get("display") != "none"))
    return found


def chosen(picture):
    [(output, inputs)] = [(o, i) for o, i, is_lit in lights(picture) if is_lit]
    return output, inputs


def counting(*shape, start=0):
    return sr.Tensor(np.arange(start, start + np.prod(shape)).reshape(shape))


def test_every_output_cell_lights_its_own_window():
    picture = viz.draw(sr.pool(counting(2, 4), "sum", 2), 0, -1)
    assert lights(picture) == [
        ("10", ["0", "1", "4", "5"], False),
        ("18", ["2", "3", "6", "7"], True),
    ]
    assert picture.title == "pool[0, 1] = 18 reads 4 elements of src"


def test_planes_of_a_high_rank_are_each_in_their_place():
    x = counting(2, 1, 2, 3, 2)
    expected = x.numpy().transpose(4, 1, 3, 0, 2).ravel()
    found = lights(viz.draw(sr.transpose(x, (4, 1, 3, 0, 2))))
    assert [(o, i) for o, i, _ in found] == [(str(n), [str(n)]) for n in expected]


def test_reads_are_followed_through_nesting_to_each_leaf():
    e = sr.mirror(counting(2, 2) @ counting(2, 3, start=10)) + 100
    assert chosen(viz.draw(e, 1, 0)) == ("169", ["2", "3", "12", "15"])


def test_the_default_element_is_a_telling_one():
    x = sr.Tensor([[9, 1, 2, 3], [4, 5, 6, 7]])
    unpooled = sr.unpool(x[:, :2], [[9]], [[50]], "maximum", 2)
    assert chosen(viz.draw(unpooled)) == ("50", ["9", "9", "50"])
    assert viz.draw(counting(3, 3).T).title.startswith("T[1, 2] = 7")


def test_tensors_are_named_as_given_else_by_attribute_else_by_letter():
    x, y, z = counting(2), counting(2), counting(2)
    e = (x * y) + z
    assert viz.draw(e, 1).title.endswith("1 element of a, 1 of b and 1 of rhs")
    named = viz.draw(e, 1, names={y: "a", e: "out", counting(1): "absent"})
    assert named.title == "out[1] = 2 reads 1 element of b, 1 of a and 1 of rhs"


def test_a_large_tensor_is_cropped_around_the_element():
    picture = viz.draw(sr.pool(counting(3, 1000, 1000), "maximum", 2), 2, 100, 300)
    corner = 2_000_000 + 200 * 1000 + 600
    window = [str(corner + step) for step in (0, 1, 1000, 1001)]
    assert chosen(picture) == (window[-1], window)
    assert {"[2, :, :]", "100", "300", "200", "601"} <= set(words(picture))
    assert {len(inputs) for _, inputs, _ in lights(picture)} == {4}


def test_reads_that_the_crop_hides_are_counted():
    picture = viz.draw(sr.reduce_with_axis(counting(100), "sum", 0))
    assert chosen(picture) == ("4950", ["0", "1", "2", "3", "4", "99"])
    assert picture.title.endswith("reads 100 elements of src (94 not shown)")


def test_a_crop_keeps_both_the_row_and_the_column_of_a_square():
    x = counting(100, 100)
    _, inputs = chosen(viz.draw(x @ x, 40, 60))
    assert {"4000", "4060", "4099", "60", "9960"} <= set(inputs)


def test_vast_expressions_are_drawn_with_bounded_work():
    vast = sr.broadcast_to(counting(1, 1, start=7), (10**9, 10**9))
    assert chosen(viz.draw(sr.pool(vast, "sum", 3), 10**8, 5)) == ("63", ["7"])
    total = viz.draw(sr.reduce_with_axis(vast, "sum", 0), 3)
    assert lights(total) == [("?", ["7"], True)]
    assert "too costly" in total.title


def test_odd_shapes_and_values():
    assert viz.draw(np.float32(2.5)).title.endswith("= 2.5 reads no tensor")
    assert viz.draw(counting(3), 1).title == "Tensor[1] = 1"
    assert [o for o, _, _ in lights(viz.draw(sr.range(0, 3)))] == ["0", "1", "2"]
    empty = viz.draw(sr.Tensor.zeros((0, 3)) + counting(3))
    assert (empty.title, words(empty).count("empty")) == ("plus is empty", 2)
    odd = sr.Tensor([np.nan, -np.inf, -0.0, 1e-20, 1234.5678, 2.5e10])
    shown = [inputs[0] for _, inputs, _ in lights(viz.draw(odd > 0))]
    assert shown == ["NaN", "-inf", "-0", "1e-20", "1235", "2.5e10"]


def test_of_many_tensors_those_that_are_read_are_drawn():
    e = counting(1)
    for n in range(1, 12):
        e = sr.concat(e, counting(1, start=n), 0)
    picture = viz.draw(e, 10)
    assert chosen(picture) == ("10", ["10"])
    assert "4 more tensors not drawn" in words(picture)


def test_a_bad_index_in_the_data_spoils_only_its_own_cells():
    e = sr.take([1, 9], counting(2, 1, start=5))
    assert lights(viz.draw(e, 0, 0)) == [("6", ["1", "6"], True), ("?", [], False)]
    with pytest.raises(IndexError, match="holds 9"):
        viz.draw(e, 1, 0)


def test_device_tensors_are_drawn(gpu):
    x = sr.Tensor([[1, 2], [3, 4]], "float32").to("cuda")
    assert chosen(viz.draw(x.T * 10, 0, 1)) == ("30", ["3"])


def test_any_expression_is_drawn_within_the_frame():
    @for_all(trees(), examples=60)
    def _(tree):
        for picture in (viz.draw(tree.root), viz.draw_tree(tree.root)):
            drawing = parse(picture)
            width, height = float(drawing.get("width")), float(drawing.get("height"))
            assert all(0 < x < width and 0 < y < height for _, x, y in texts(drawing))


class Diagonal(sr.MakeTensorExp):
    def __init__(self, matrix):
        self.matrix = matrix
        super().__init__(matrix.shape[:1], matrix.dtype)

    def _at(self, index):
        return self.matrix.at(*index, *index)


def test_a_users_own_node_is_drawn():
    e = Diagonal(counting(3, 3))
    assert viz.draw(e, 2).title == "Diagonal[2] = 8 reads 1 element of matrix"
    assert {"Diagonal", "matrix"} <= set(words(viz.draw_tree(e)))


def test_names_stay_text():
    x, name = counting(2), '</text><script>"&'
    for function in (viz.draw, viz.draw_tree):
        picture = function(-x, names={x: name + "\0"})
        assert name + "\ufffd" in words(picture)
        assert "<script" not in picture._repr_html_()


def test_bad_arguments_are_refused(tmp_path):
    x = counting(2, 2)
    with pytest.raises(IndexError, match=r"\(2, 0\) is outside"):
        viz.draw(x, 2, 0)
    with pytest.raises(TypeError, match="names must map each Tensor to a string"):
        viz.draw(x, names={"x": x})
    with pytest.raises(ValueError, match=r"must end in \.svg"):
        viz.draw(x).save(tmp_path / "picture.png")


def test_pictures_can_share_a_page():
    pages = [viz.draw(e)._repr_html_() for e in (counting(2) + 1, counting(3, 2).T)]
    assert len({re.search("<style>(.*)</style>", page)[1] for page in pages}) == 1
    assert not any(" id=" in page for page in pages)


def test_explain_shows_the_same_picture():
    e = sr.pool(counting(4, 4), "maximum", 2)
    assert e.explain(1, 0)._repr_html_() == viz.draw(e, 1, 0)._repr_html_()


def groups(picture):
    """Map each pass's number to the names of the nodes in its box."""
    drawing = parse(picture).find("g")
    bold = drawing.findall(".//text[@font-weight='bold']")
    inside = [under(rect, bold) for rect in drawing.findall("rect")]
    return {label: sorted(names) for label, *names in inside}


def test_the_tree_groups_what_fuses_and_draws_shared_nodes_once():
    x = sr.Tensor(np.ones((4, 4)))
    shared = sr.op.tanh((x @ x).T)
    assert groups(viz.draw_tree(shared * shared - shared, names={x: "x"})) == {
        "pass 1": ["dot", "x"],
        "pass 2": ["T", "minus", "mul", "tanh"],
    }


def test_a_product_written_through_a_transpose_is_one_group():
    columns = sr.unpack_patch2col(np.ones((1, 2, 4, 4)), 3)
    e = sr.transpose(sr.reshape(np.ones((3, 18)) @ columns, (3, 1, 2, 2)), (1, 0, 2, 3))
    assert groups(viz.draw_tree(e)) == {
        "pass 1": ["a", "b", "dot", "reshape", "transpose", "unpack_patch2col"]
    }


def test_a_narrowed_tree_shows_the_shapes_that_run():
    x = sr.Tensor(np.ones((1000, 1000)))
    shown = words(viz.draw_tree((x @ x)[:2, :3]))
    assert {"float64[2, 1000]", "narrowed to the part that is needed"} <= set(shown)


def test_a_deep_tree_is_abbreviated_and_no_nodes_overlap():
    e = x = counting(2)
    for _ in range(10_000):
        e = e + x
    picture = viz.draw_tree(e)
    boxes = [edges(rect) for rect in parse(picture).findall("g/g/rect")]
    assert f"{10_001 - len(boxes):,} more nodes not drawn" in words(picture)
    for a, b in combinations(boxes, 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    assert chosen(viz.draw(e, 1)) == ("10001", ["1"])


def test_importing_the_package_leaves_the_drawing_code_unloaded():
    script = """if True:
        import sys, shadowref as sr
        assert "shadowref.viz._svg" not in sys.modules
        sr.viz.draw
        assert "shadowref.viz._svg" in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_the_readme_picture_is_current(tmp_path):
    tool = runpy.run_path(str(ROOT / "tools" / "readme_picture.py"))
    tool["picture"]().save(fresh := tmp_path / "readme.svg")
    stale = fresh.read_bytes() != tool["PATH"].read_bytes()
    assert not stale, "run `python -m tools.readme_picture`"


def test_the_guide_is_true():
    result = doctest.testfile(str(ROOT / "docs" / "pictures.md"), module_relative=False)
    assert result.attempted
    assert not result.failed
