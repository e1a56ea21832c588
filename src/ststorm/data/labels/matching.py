"""Match what a table calls an image to a file, though the table was made on another machine."""

import os
import re
from collections import defaultdict

from ststorm.data.files import IMAGE_SUFFIXES, fold, suffix


def _parts(text: str) -> tuple[tuple[str, ...], str]:
    """Folders and bare name, then the image extension if there is one."""
    *folders, name = [part for part in re.split(r"[\\/]", fold(text)) if part not in ("", ".")] or [""]
    extension = suffix(name) if suffix(name) in IMAGE_SUFFIXES else ""
    return (*folders, name.removesuffix(extension)), extension


class ImageIndex:
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self._by_tail: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_number: dict[str, list[int]] = defaultdict(list)
        self._folders: set[str] = set()
        for row, path in enumerate(paths):
            parts, _ = _parts(path)
            self._folders.update(parts[:-1])
            for start in range(len(parts)):
                self._by_tail[parts[start:]].append(row)
            if parts[-1].isdecimal():
                self._by_number[parts[-1].lstrip("0")].append(row)

    def find(self, text: str) -> list[int]:
        """The rows of the files that `text` can mean: none, one or, if ambiguous, several."""
        parts, extension = _parts(text)
        for start in range(len(parts)):
            rows = self._by_tail.get(parts[start:], [])
            if rows and start and parts[start - 1] in self._folders:
                # photo/dog/1.jpg must not become sketch/dog/1.jpg just because it is missing.
                return [row for row in rows if self.paths[row].count("/") < len(parts) - start]
            if len(rows) > 1:
                rows = [row for row in rows if suffix(self.paths[row]) == extension] or rows
                name = re.split(r"[\\/]", text)[-1]
                rows = [row for row in rows if os.path.basename(self.paths[row]) == name] or rows
            if rows:
                return rows
        # Spreadsheets turn the id 0042 into 42.
        return self._by_number.get(text.lstrip("0"), []) if text.isdecimal() else []
