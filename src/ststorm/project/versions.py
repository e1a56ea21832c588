"""New data as a new version: by hand in the user's checkout, or on a branch of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from ststorm.errors import InputError
from ststorm.project.checkout import Checkout
from ststorm.project.source import Changes, find_changes
from ststorm.project.tools import git

BRANCH = "retrained"
REF = f"refs/heads/{BRANCH}"


def pick_up(checkout: Checkout) -> Changes:
    """Update data/ and data.dvc from the source. Nothing is replaced that could not be had back."""
    changes = find_changes(checkout.path)
    replaced = [*changes.changed.values(), *changes.moved_away] if checkout.path == checkout.home else []
    if replaced and (git(checkout.path, "status", "--porcelain", "data.dvc") or checkout.stale("data.dvc")):
        raise InputError(f"this would replace data/{replaced[0]}: first run `dvc add data` and commit data.dvc")
    if changes:
        changes.apply(checkout.path / "data")
        checkout.dvc("add", "--quiet", "data")
    return changes


@contextmanager
def next_version(home: Checkout) -> Iterator[Checkout]:
    """The code and params of the user's last commit, with the data and results of the last version."""
    head, remote = home.head(), home.git_remote
    if git(home.path, "branch", "--show-current") == BRANCH:
        raise InputError(f"retraining writes the branch {BRANCH}, which is checked out here: switch to another")
    if remote and git(home.path, "ls-remote", remote, REF):
        home.fetch(remote, f"+{REF}:refs/ststorm/published")
        if not home.resolve(REF) or not git(home.path, "rev-list", f"refs/ststorm/published..{REF}"):
            git(home.path, "update-ref", REF, "refs/ststorm/published")
    with home.scratch("HEAD") as scratch:
        if home.resolve(REF):
            git(scratch.path, "fetch", "-q", "--update-shallow", str(home.path), f"{REF}:{REF}")
            # Data that the user has committed since then stands.
            has_own_data = git(scratch.path, "diff", "--name-only", f"{REF}...{head}", "--", "data.dvc")
            kept = git(scratch.path, "ls-tree", "--name-only", REF, "dvc.lock", "metrics", "data.dvc").split()
            git(scratch.path, "checkout", "-q", REF, "--", *(name for name in kept if name != has_own_data))
        restore = ["pull"] if home.has_storage else ["checkout"]
        scratch.dvc(*restore, "--quiet", "data.dvc")
        scratch.dvc(*restore, "--quiet", "--allow-missing")  # DVC remakes any other output that is gone
        yield scratch


def publish(scratch: Checkout, message: str | None) -> str:
    """Commit a version, if there is a `message`, and push whatever is not pushed yet."""
    previous, head = scratch.resolve(REF), scratch.head()
    version = previous or head
    if message:
        is_merged = previous and not git(scratch.path, "rev-list", f"{previous}..{head}")
        version = scratch.snapshot(message, [version] if is_merged or not previous else [previous, head])
    git(scratch.path, "update-ref", REF, version)
    scratch.fetch(scratch.path, f"{REF}:{REF}")
    if scratch.has_storage:
        scratch.dvc("push", "--quiet")
    if remote := scratch.git_remote:
        git(scratch.home, "push", "-q", remote, REF)
    return version
