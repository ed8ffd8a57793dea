"""Edge files, and files that name their diseases."""

from cohortkg.communities.network import Network
from cohortkg.communities.notes.table_file import TableFile, TableLike, read_two_columns
from cohortkg.errors import InputError, some_of

__all__ = ["read_edges", "read_names"]


def read_edges(table: TableLike, *, ignore_case: bool | None = None) -> Network:
    """Read a table with a row per patient and disease: those of `TableFile.columns`, or else its first two.

    Args:
        ignore_case: Whether diseases that differ only in case are one. Names are, and Read codes are not,
            so by default such a file is refused.
    """
    table = TableFile.of(table)
    rows = read_two_columns(table, ("patient", "disease"))
    if (rows["disease"] == "").all():
        raise InputError(f"{table} links no patient to a disease. Choose its columns with 'columns=[a,b]'.")
    first: dict[str, str] = {}
    commonest_first = rows["disease"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelled = {name: first.setdefault(name.casefold(), name) for name in commonest_first.index}
    if alike := [f"{usual!r} and {name!r}" for name, usual in spelled.items() if name != usual]:
        if ignore_case is None:
            raise InputError(
                f"{table} has diseases that differ only in case: {some_of(alike, 3)}. "
                "Add ignore_case=true to join them, or ignore_case=false to keep them apart."
            )
        if ignore_case:
            rows["disease"] = rows["disease"].map(spelled)
    return Network.create(rows)


def read_names(table: TableLike) -> dict[str, str]:
    """Read a table of disease identifiers and their names, for `Network.named`."""
    table = TableFile.of(table)
    rows = read_two_columns(table, ("identifier", "name"), first_two=False)
    rows = rows[rows["name"] != ""].drop_duplicates()
    if len(again := rows[rows["identifier"].duplicated()]):
        raise InputError(
            f"{table}, row {again.index[0]}: {again['identifier'].iloc[0]!r} has a second name. Keep one."
        )
    return dict(zip(rows["identifier"], rows["name"], strict=True))
