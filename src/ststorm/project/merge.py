"""Three-way merge of the source into data/: only what the source has changed since it was last read."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from ststorm.data.decode import UnreadableImage, decode
from ststorm.data.files import IMAGE_SUFFIXES, suffix, walk
from ststorm.data.hashes import md5
from ststorm.data.labels.matching import ImageIndex
from ststorm.data.labels.tables import read_table
from ststorm.errors import InputError
from ststorm.progress import say, track
from ststorm.project.moves import Moves
from ststorm.project.record import Record, write_record
from ststorm.project.source import Source, put
from ststorm.project.stored import Listing
from ststorm.project.table_files import UNREADABLE, parse, serialise
from ststorm.project.table_merge import ABSENT, Side, TableMerge

CONFLICTS_SHOWN = 5


@dataclass
class Changes:
    """Keys are names in data/. Nothing is written until `apply`."""

    added: dict[str, Path] = field(default_factory=dict)
    changed: dict[str, Path | bytes] = field(default_factory=dict)  # the source's file, or a merged table
    moved: dict[str, str] = field(default_factory=dict)
    record: Listing | None = None  # the next one, if it differs
    tables: dict[str, bytes] = field(default_factory=dict)  # its tables, by MD5

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.moved)

    def __str__(self) -> str:
        return f"{len(self.added)} new, {len(self.changed)} changed and {len(self.moved)} moved files"

    def apply(self, data: Path) -> None:
        """The record comes last, so that the next update finishes one that was cut short."""
        for old, new in self.moved.items():
            (data / new).parent.mkdir(parents=True, exist_ok=True)
            (data / old).replace(data / new)
        for folder in {(data / old).parent for old in self.moved} - {data}:
            with suppress(OSError):  # it still holds something
                os.removedirs(folder)
        written = self.added | self.changed
        for name, contents in track(written.items(), len(written), "copying"):
            put(contents, data / name)
        if self.record is not None:
            write_record(data, self.record, self.tables)


def find_changes(data: Path, source: Source, record: Record, keep: Side | None = None) -> Changes:
    """A file that has left the source stays. A conflict raises, unless `keep` names the side that wins."""
    if source.files.items() <= record.files.items():
        return Changes()
    merge = _Merge(data, source, record, keep)
    changes = merge.plan()
    if merge.conflicts and not keep:
        shown, others = merge.conflicts[:CONFLICTS_SHOWN], len(merge.conflicts) - CONFLICTS_SHOWN
        raise InputError(
            f"data/ and the source disagree, so nothing was changed: {'; '.join(shown)}"
            f"{f'; and {others} more' if others > 0 else ''}. Make them agree, or choose with "
            "`ststorm update --keep data` or `--keep source`; then commit"
        )
    return changes


class _Merge:
    """`ours` is data/, `theirs` the source, and `base` the record."""

    def __init__(self, data: Path, source: Source, record: Record, keep: Side | None) -> None:
        self.data, self.source, self.record, self.keep = data, source, record, keep
        self.base, self.theirs, self.ours = record.files, source.files, set(walk(data))
        self.our_hash = cache(lambda name: md5(data / name))
        self.changes, self.conflicts = Changes(), list[str]()
        self.next_record: Listing = {}
        self.placed: Listing = {}  # the files that this merge brings or moves, under their new names

        # A file that could not be read has not left.
        dropped = {name: digest for name, digest in self.base.items() if name not in source.paths}
        arrived = {name: digest for name, digest in self.theirs.items() if self.base.get(name) != digest}
        self.their_moves = Moves.find(source.root, self.base, dropped, arrived)
        missing = {name: digest for name, digest in self.base.items() if name not in self.ours}
        self.own = {name: self.our_hash(name) for name in sorted(self.ours - self.base.keys())}
        self.our_moves = Moves.find(data, self.base, missing, self.own)

    def plan(self) -> Changes:
        # Those that stay come first, so that a file which moves finds its place as it will be.
        for name in sorted(self.base, key=lambda name: name not in self.source.paths):
            self._known_file(name)
        added_here = sorted(self.own.keys() - self.our_moves.files.values())
        for name in added_here:
            self._move(name, self.their_moves.follow(name))
        own_copies = Counter(self.own[name] for name in added_here if name not in self.theirs)
        for name, digest in self.theirs.items():
            if name not in self.next_record:
                self.next_record[name] = digest
                if own_copies[digest] and name not in self.source.tables:  # the user has filed it already
                    own_copies[digest] -= 1
                else:
                    self._new_file(name)
        self.changes.record = self.next_record
        self.changes.tables = self._tables_to_record()
        return self.changes

    def _known_file(self, name: str) -> None:
        there = self.their_moves.files.get(name) or self.their_moves.follow(name)
        here = name if name in self.ours else self.our_moves.files.get(name)
        is_changed = self.theirs.get(there, self.base[name]) != self.base[name]
        if is_changed and here and self._is_damaged(there, here):
            say(f"Kept data/{here}: {self.source.paths[there]} is empty or cannot be read")
            is_changed = False
        self.next_record.setdefault(there, self.theirs[there] if is_changed else self.base[name])

        if here is None:
            if is_changed and self._source_wins(f"{name} is deleted here and changed in the source"):
                self._new_file(there)
            return
        we_moved, they_moved = here != self.our_moves.follow(name), there != self.their_moves.follow(name)
        our_place, their_place = self.their_moves.follow(here), self.our_moves.follow(there)
        both_renamed = not (we_moved or they_moved) and our_place != their_place
        if both_renamed or (we_moved and they_moved and our_place != their_place):
            takes_theirs = self._source_wins(f"{name} is moved to {here} here and to {there} in the source")
        elif we_moved and is_changed:  # it may be another picture now, which the corrected label does not fit
            takes_theirs = is_changed = self._source_wins(f"{name} is moved to {here} here and changed in the source")
        else:
            takes_theirs = they_moved
        place = self._move(here, their_place if takes_theirs else our_place)
        if is_changed:
            self._update(there, here, place, self.base[name])

    def _new_file(self, name: str) -> None:
        place = self.our_moves.follow(name)
        if place in self.placed and self.placed[place] != self.theirs[name]:
            self._refuse_shared_name(name, place)
        elif place in self.placed:
            return
        elif place not in self.ours or place in self.changes.moved:
            self.changes.added[place] = Path(self.source.paths[name])
            self.placed[place] = self.theirs[name]
        elif self.our_hash(place) != self.theirs[name] and self._is_damaged(name, place):
            say(f"Kept data/{place}: {self.source.paths[name]} is empty or cannot be read")
            del self.next_record[name]
        else:
            self._update(name, place, place, None)

    def _move(self, old: str, new: str) -> str:
        """Returns where the file will be. It never lands on a different one."""
        if old == new:
            return old
        occupant = self.placed.get(new) or (new in self.ours and new not in self.changes.moved and self.our_hash(new))
        if occupant and occupant != self.our_hash(old):
            self._refuse_shared_name(old, new)
            return old
        self.changes.moved[old], self.placed[new] = new, self.our_hash(old)
        return new

    def _update(self, there: str, here: str, place: str, base: str | None) -> None:
        """Give the file at `here`, which is bound for `place`, the source's changes since the hash `base`."""
        original = Path(self.source.paths[there])
        if self.our_hash(here) == self.theirs[there]:
            return
        conflict = f"{here} has changed both here and in the source"
        if self.our_hash(here) != base and there in self.source.tables:
            try:
                self._merge_table(original, here, place, base)
                return
            except UNREADABLE as error:
                conflict += f", and its rows cannot be merged ({error})"
        if self.our_hash(here) == base or self._source_wins(conflict):
            self.changes.changed[place], self.placed[place] = original, self.theirs[there]

    def _merge_table(self, original: Path, here: str, place: str, base: str | None) -> None:
        our_file, base_file = (self.data / here).read_bytes(), self.record.table(base) if base else None
        ours, theirs = parse(here, our_file), parse(here, original.read_bytes())
        tables = TableMerge(self._names_image, self.keep)
        merged = tables.merge(parse(here, base_file) if base_file else ABSENT, ours, theirs, here)
        if merged != ours:
            self.changes.changed[place] = serialise(here, merged, like=our_file)
        self.conflicts += tables.conflicts

    def _is_damaged(self, there: str, here: str) -> bool:
        """Whether the source's file is empty, or less readable than ours."""
        original, copy = Path(self.source.paths[there]), self.data / here
        if original.stat().st_size == 0:
            return True
        if there not in self.source.tables:
            return not _is_picture(original)
        theirs, read_before = original.read_bytes(), self.record.table(self.base.get(there, "")) or b""
        rest = read_before[len(theirs) :]
        is_cut_short = read_before.startswith(theirs) and rest[:1] not in b"\r\n" and not theirs.endswith(b"\n")
        return is_cut_short or self._checks_passed(original) < self._checks_passed(copy)

    def _checks_passed(self, table: Path) -> int:
        """A list of classes, say, passes only the first even when it is whole."""
        passed = 0
        with suppress(InputError, *UNREADABLE):
            document = parse(table.name, table.read_bytes())
            passed += 1
            passed += TableMerge(self._names_image).has_rows(document)
            read_table(table, self._images)
            passed += 1
        return passed

    def _tables_to_record(self) -> dict[str, bytes]:
        tables = {}
        for name in self.source.tables & self.next_record.keys():
            digest = self.next_record[name]
            is_current = digest == self.theirs.get(name)
            if contents := Path(self.source.paths[name]).read_bytes() if is_current else self.record.table(digest):
                tables[digest] = contents
        return tables

    def _source_wins(self, conflict: str) -> bool:
        self.conflicts.append(conflict)
        return self.keep == "source"

    def _refuse_shared_name(self, name: str, place: str) -> None:
        raise InputError(f"{name} and another file both belong at data/{place}: rename the one in data/, and commit")

    def _names_image(self, text: str) -> bool:
        return suffix(text) in IMAGE_SUFFIXES or bool(text and self._images.find(text))

    @cached_property
    def _images(self) -> ImageIndex:
        return ImageIndex(sorted((self.ours | self.theirs.keys()) - self.source.tables))


def _is_picture(path: Path) -> bool:
    try:
        decode(path, side=8)
    except UnreadableImage:
        return False
    return True
