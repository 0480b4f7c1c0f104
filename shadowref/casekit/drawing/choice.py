"""The one strategy that every draw comes down to."""

from typing import Any

from hypothesis import strategies as st


class Choice(st.SearchStrategy[int]):
    """An integer in ``range(count)``, which shrinks towards 0.

    Choices that name the same ``stratum`` are *stratified* when ``check`` draws them:
    every value comes up once before any comes up again.
    """

    def __init__(self, count: int, serial: int, stratum: str | None = None) -> None:
        super().__init__()
        self.count, self.serial, self.stratum = count, serial, stratum

    def calc_label(self) -> int:
        # In a user's own test, Hypothesis follows each example with variants that copy
        # one draw over another with the same label. Most cases would be near repeats.
        # Labels are not public API, so a test checks that cases still differ.
        return self.class_label ^ self.serial

    def do_draw(self, data: Any) -> int:
        if prepare := getattr(data.provider, "prepare_choice", None):
            prepare(self.count, self.stratum)
        return int(data.draw_integer(0, self.count - 1))
