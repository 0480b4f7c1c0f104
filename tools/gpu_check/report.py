"""The rows that every stage produces."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

MARK = "gpu-check row: "


@dataclass
class Row:
    stage: str
    name: str
    #: "ok", "FAIL", "MISS" for a speed target, or "not run".
    status: str
    detail: str = ""
    figures: dict[str, Any] = field(default_factory=dict)

    def emit(self) -> None:
        """Hand this row to the parent at once, so that a later crash cannot lose it."""
        print(MARK + json.dumps(asdict(self)), flush=True)


def rows_in(output: str) -> list[Row]:
    lines = [line for line in output.splitlines() if line.startswith(MARK)]
    return [Row(**json.loads(line.removeprefix(MARK))) for line in lines]


def failure(stage: str, name: str, error: Exception) -> Row:
    text = " ".join(str(error).split())
    return Row(stage, name, "FAIL", f"{type(error).__name__}: {text[:300]}")
