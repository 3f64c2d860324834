"""Groups the decisions on unknown radios, so that each keeps one tag."""

from radioprint.scoring.scorer import Labels


class Strangers:
    """The unknown radios heard so far."""

    def __init__(self) -> None:
        self._tags: dict[int, str] = {}

    def tag(self, nearest: Labels) -> list[str]:
        return [self._tags.setdefault(n, f"unknown-{len(self._tags) + 1}") for n in nearest.tolist()]
