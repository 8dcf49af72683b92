"""The stream that takes the place of standard output and standard error for the user's code."""

import io


class UsersOutput(io.TextIOWrapper):
    """Knows whether a line is unfinished, as a progress bar's is when its script is stopped."""

    def __init__(self, descriptor: int) -> None:
        file = io.BufferedWriter(io.FileIO(descriptor, "w"))
        super().__init__(file, errors="replace", line_buffering=True)
        self._last = "\n"

    @property
    def mode(self) -> str:
        return "w"

    def write(self, text: str, /) -> int:
        written = super().write(text)
        self._last = text[-1:] or self._last
        return written

    def end_line(self) -> None:
        if self._last != "\n":
            self.write("\n")
