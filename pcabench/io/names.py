"""What the name of a column, an array or a file says about its content."""

import re

ROLES = {
    "labels": {
        *("label", "labels", "class", "classes", "category", "target", "targets", "y"),
        *("sentiment", "intent", "topic", "label_id", "class_id", "class_label"),
    },
    "split": {"split", "splits", "partition"},
    "groups": {"group", "groups", "group_id"},
    "texts": {
        "text",
        "texts",
        "sentence",
        "sentences",
        "document",
        "documents",
        "content",
        "token",
    },
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
UNNAMED = re.compile(r"unnamed.*|.*level_\d+_*")
"""What pandas calls an index without a name."""
NAMELESS = re.compile(r"(.*\.|arr_)?\d+")
"""A column that has only its position."""
COUNTER = re.compile(rf"idx|index|row(_?(num|number|no))?|{UNNAMED.pattern}")
_ID = re.compile(rf"(.*_)?(ids?|idx|index|uuid|key)|{COUNTER.pattern}")
_SPLIT = re.compile(rf"[\W_]*(?<![a-z])({'|'.join(SPLITS)})(?![a-z])", re.IGNORECASE)


def plain(name: str) -> str:
    """The name without its parents, letter case or a mark of repetition: meta.UserId is user_id."""
    last = re.sub(r"^.*[./](?=\D)| \(\d+\)$", "", name.strip())
    return re.sub(r"[\s-]+|(?<=[a-z])(?=I[Dd]$)", "_", last).casefold()


def role_of(name: str) -> str | None:
    return next((role for role, names in ROLES.items() if plain(name) in names), None)


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(plain(name)))


def without_split(name: str) -> tuple[str, str | None]:
    """X_train is X and train."""
    found = {SPLITS[word.lower()] for word in _SPLIT.findall(name)}
    return (_SPLIT.sub("", name).strip("_-/. "), found.pop()) if len(found) == 1 else (name, None)
