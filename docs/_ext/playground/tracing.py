"""Running a lesson's code for every choice, and tracing who reads what."""

from itertools import product
from typing import Any

import numpy as np

import shadowref as sr
from playground.lessons import START, Lesson

#: More would not fit in a cell.
DECIMALS = 1
IMPORTS = "import numpy as np\nimport shadowref as sr"


def traced(lesson: Lesson) -> dict[str, Any]:
    """Return all that the page needs. The last control varies fastest in ``states``."""
    controls = lesson.controls
    choices = [dict(zip(controls, c, strict=True)) for c in product(*controls.values())]
    states = [_state(lesson.code(**chosen)) for chosen in choices]
    _drop_unread(states)
    return {
        "title": lesson.title,
        "about": lesson.about,
        "controls": [
            {"name": name, "values": [*map(str, values)], "start": _start(name, values)}
            for name, values in controls.items()
        ],
        "states": states,
    }


def _start(name: str, values: list[Any]) -> int:
    return values.index(START[name]) if name in START else 0


def _drop_unread(states: list[dict[str, Any]]) -> None:
    """Leave out the inputs that no setting reads, which would crowd a small screen."""
    drawn = [state for state in states if "inputs" in state]
    read = {x["name"] for state in drawn for x in state["inputs"] if any(x["reads"])}
    for state in drawn:
        state["inputs"] = [x for x in state["inputs"] if x["name"] in read]


def _state(lines: list[str]) -> dict[str, Any]:
    names: dict[str, Any] = {}
    output_name = lines[-1].partition(" = ")[0]
    program = "\n".join([IMPORTS, "", *lines])
    code = f"{program}\nprint({output_name}.numpy())"
    try:
        exec(program, names)
    except sr.ShapeError as error:  # such as a window that does not fit
        return {"code": code, "error": f"{type(error).__name__}: {error}"}
    output = names[output_name]
    traces = [output.explain(*index) for index in np.ndindex(output.shape)]
    inputs = {name: x for name, x in names.items() if isinstance(x, sr.Tensor)}
    if any(trace.reads.keys() - set(inputs.values()) for trace in traces):
        raise LookupError(f"This reads a tensor that has no name to show:\n{code}")
    return {
        "code": code,
        "output": _tensor(output_name, output.shape, [t.value for t in traces]),
        "inputs": [
            _tensor(name, x.shape, x.numpy().flat) | {"reads": _reads(x, traces)}
            for name, x in inputs.items()
        ],
    }


def _tensor(name: str, shape: tuple[int, ...], values: Any) -> dict[str, Any]:
    shown = [f"{round(float(value), DECIMALS) + 0:g}" for value in values]  # no -0
    return {"name": name, "shape": shape, "values": shown}


def _reads(tensor: sr.Tensor, traces: list[Any]) -> list[list[int]]:
    """List the flat positions of ``tensor`` that each output element reads."""
    return [
        [
            int(np.ravel_multi_index(i, tensor.shape))
            for i in trace.reads.get(tensor, [])
        ]
        for trace in traces
    ]
