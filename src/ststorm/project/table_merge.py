"""Three-way merge of a label table, cell by cell. Rows are matched by the image that they name."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ststorm.project.table_files import Grid

Side = Literal["data", "source"]
ABSENT: Any = ...  # None is a value in JSON
ROWS_SAMPLED = 200


class Sheet(NamedTuple):
    top: list[list]  # the rows down to the headings, if it has any
    columns: dict[str, Any]  # a name that is unique: the heading
    records: list[dict]  # each row's filled cells

    def renamed(self, names: dict[str, str]) -> Sheet:
        columns = {names.get(name, name): names.get(name, heading) for name, heading in self.columns.items()}
        records = [{names.get(name, name): cell for name, cell in record.items()} for record in self.records]
        return Sheet(self.top, columns, records)


@dataclass
class TableMerge:
    """`ours` is the table in data/, `theirs` the source's, and `base` the source's when last read."""

    names_image: Callable[[str], bool]
    keep: Side | None = None  # who wins a conflict
    conflicts: list[str] = field(default_factory=list)

    def merge(self, base: Any, ours: Any, theirs: Any, where: str) -> Any:
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        if isinstance(ours, Grid) and isinstance(theirs, Grid):
            return self._sheets(self._sheet(base), self._sheet(ours), self._sheet(theirs), where)
        if isinstance(ours, dict) and isinstance(theirs, dict) and _number_classes_alike(ours, theirs):
            return self._dicts(base if isinstance(base, dict) else {}, ours, theirs, where)
        if isinstance(ours, list) and isinstance(theirs, list) and (key := self._key(ours, theirs)):
            return self._rows(base if isinstance(base, list) else [], ours, theirs, key, where)
        if ours is ABSENT and isinstance(base, dict) and isinstance(theirs, dict) and base.items() <= theirs.items():
            return ABSENT  # the source only gave a new column to a row that was deleted here
        self.conflicts.append(f"{where} is {_shown(ours)} here and {_shown(theirs)} in the source")
        return theirs if self.keep == "source" else ours

    def has_rows(self, document: Any) -> bool:
        """Whether it names any image."""
        if isinstance(document, Grid):
            return self.has_rows(document.rows)
        if isinstance(document, dict):
            return self.has_rows([*document, *document.values()])
        if isinstance(document, list):
            return any(map(self.has_rows, document))
        return self._is_name(document)

    def _dicts(self, base: dict, ours: dict, theirs: dict, where: str) -> dict:
        merged = {}
        for key in ours | theirs:
            value = self.merge(base.get(key, ABSENT), ours.get(key, ABSENT), theirs.get(key, ABSENT), f"{where}, {key}")
            if value is not ABSENT:
                merged[key] = value
        return merged

    def _rows(self, base: list, ours: list, theirs: list, key: tuple, where: str) -> list:
        merged = self._dicts(_by_image(base, key), _by_image(ours, key), _by_image(theirs, key), where)
        return [row for own in merged.values() for row in (own if isinstance(own, tuple) else [own])]

    def _sheets(self, base: Sheet, ours: Sheet, theirs: Sheet, where: str) -> Grid:
        if names := _renamed_columns(base, ours) | _renamed_columns(base, theirs):
            base, ours, theirs = base.renamed(names), ours.renamed(names), theirs.renamed(names)
        records = self.merge(base.records, ours.records, theirs.records, where)
        filled = {name for record in records for name in record}
        dropped = base.columns.keys() - theirs.columns.keys() - filled  # the user's own cells keep a column
        if self.keep != "source":
            dropped |= base.columns.keys() - ours.columns.keys()
        columns = {name: heading for name, heading in (ours.columns | theirs.columns).items() if name not in dropped}
        top = [*ours.top[:-1], list(columns.values())] if ours.top else []
        return Grid(top + [[record.get(name) for name in columns] for record in records])

    def _sheet(self, grid: Grid) -> Sheet:
        rows = [row for row in grid.rows if any(map(_is_filled, row))] if isinstance(grid, Grid) else []
        first = next((line for line, row in enumerate(rows) if sum(map(_is_filled, row)) > 1), 0)
        start = first + 1 if rows and not self.has_rows(rows[: first + 1]) else 0
        headings = rows[first] if start else []
        columns: dict[str, Any] = {}
        for number in range(max(map(len, rows[first:]), default=0)):
            heading = headings[number] if number < len(headings) else None
            is_name = _is_filled(heading) and str(heading) not in columns
            columns[str(heading) if is_name else f"column {number + 1}"] = heading
        cells = (zip(columns, row, strict=False) for row in rows[start:])
        return Sheet(rows[:start], columns, [{name: cell for name, cell in row if _is_filled(cell)} for row in cells])

    def _key(self, ours: list, theirs: list) -> tuple | None:
        """The field that names the images. A row counter may name some too, but in fewer letters."""
        letters: Counter[tuple] = Counter()
        for row in ours[:ROWS_SAMPLED] + theirs[-ROWS_SAMPLED:]:
            for path, value in _fields(row):
                if self._is_name(value):
                    letters[path] += len(str(value))
        return max(letters, key=letters.__getitem__, default=None)

    def _is_name(self, value: Any) -> bool:
        return isinstance(value, str | int) and self.names_image(str(value))


def _fields(row: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    if isinstance(row, dict):
        for name, value in row.items():
            yield from _fields(value, (*path, name))
    else:
        yield path, row


def _by_image(rows: list, key: tuple) -> dict[str, Any]:
    """Several rows about one image make a tuple, which only one side may change."""
    groups = defaultdict(list)
    for row in rows:
        groups[str(dict(_fields(row)).get(key, "no image"))].append(row)
    return {image: own[0] if len(own) == 1 else tuple(own) for image, own in groups.items()}


def _renamed_columns(before: Sheet, after: Sheet) -> dict[str, str]:
    """Those whose heading alone is new: the place is the same, and so are the first cells."""

    def cells(sheet: Sheet, name: str) -> list:
        return [record.get(name) for record in sheet.records[: min(len(before.records), len(after.records))]]

    pairs = zip(before.columns, after.columns, strict=False)
    replaced = [(old, new) for old, new in pairs if old not in after.columns and new not in before.columns]
    return {old: new for old, new in replaced if cells(before, old) == cells(after, new)}


def _number_classes_alike(ours: dict, theirs: dict) -> bool:
    """Labels may be places in a list of classes, as FiftyOne's are."""
    first, second = ours.get("classes"), theirs.get("classes")
    if not (isinstance(first, list) and isinstance(second, list)):
        return True
    return all(map(operator.eq, first, second, strict=False))  # either may have gained classes


def _is_filled(cell: Any) -> bool:
    return cell not in (None, "")


def _shown(value: Any) -> str:
    if value is ABSENT:
        return "absent"
    return "changed" if isinstance(value, dict | list | tuple | Grid) else repr(value)
