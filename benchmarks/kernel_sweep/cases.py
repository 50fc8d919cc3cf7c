"""What is timed."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Case:
    members: int
    rows: int
    channels: int
    dtype: str = "float32"
    resolution: float = 0.0
    weighted: bool = False
    spread: float = 0.2  # Between members. Those that differ widely need the longer formulas.
    compiled: bool = False  # Whether torch.compile runs too. It takes seconds to compile each case.
    sweep: str | None = None  # The field that this case varies, if it is a point of the plot.

    def __str__(self) -> str:
        notes = [
            self.dtype if self.dtype != "float32" else "",
            f"resolution {self.resolution:g}" if self.resolution else "",
            "weights" if self.weighted else "",
            f"spread {self.spread:g}" if self.spread != Case.spread else "",
        ]
        return ", ".join([f"{self.members} × {self.rows:,} × {self.channels:,}", *filter(None, notes)])


def headline(device: str) -> Case:
    return Case(5, 131072 if device == "cuda" else 8192, 48, compiled=True)


def standard(device: str) -> list[Case]:
    main, on_card = headline(device), device == "cuda"
    default_bonus = Case(3, main.rows if on_card else 1024, 63, resolution=2.0, weighted=True, compiled=True)
    half_types = ["bfloat16", "float16"] if on_card else ["bfloat16"]
    return [
        main,
        replace(main, spread=1.0),
        default_bonus,
        replace(default_bonus, rows=512, channels=40, compiled=False),
        replace(main, channels=3),
        replace(main, rows=4096 if on_card else 64),
        replace(main, members=10, rows=main.rows if on_card else main.rows // 4),
        *(Case(members, main.rows // 16, 48, sweep="members") for members in (2, 3, 4, 5, 10, 17, 32)),
        *(Case(5, main.rows // 8, size, sweep="channels") for size in (3, 7, 17, 48, 101, 161, 511, 1024)),
        *(Case(5, rows, 48, sweep="rows") for rows in (1, 7, 64, 1000, 16384, 2**20)),
        # The corners, where one end of a range meets another.
        *(Case(members, 1, channels) for members in (2, 32) for channels in (3, 1024)),
        Case(2, 2**20, 3),
        Case(2, main.rows // 32, 1024),
        Case(32, main.rows // 8, 3),
        *(
            Case(*shape, dtype)
            for dtype in half_types
            for shape in [(5, main.rows, 48), (2, main.rows, 3), (2, main.rows // 32, 1021), (5, 1, 48)]
        ),
    ]
