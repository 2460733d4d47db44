"""A feed's settings. Adobe's standard deliveries need none of them."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pytz
from pydantic import AfterValidator, Field, field_validator, model_validator

from piste import config
from piste.config import Settings
from piste.warehouses.settings import BigQuery, Redshift

DEFAULT_TABLE = "adobe_hits"
_DUCKDBS_NAMES = ("main", "memory", "system", "temp", "pg_catalog", "information_schema")
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,79}", name):
        raise ValueError("use letters, digits and underscores, starting with a letter")
    if name.lower() in ("events", "failures", *_DUCKDBS_NAMES):
        raise ValueError(f"{name} is taken; choose another name")
    return name.lower()


Identifier = Annotated[str, AfterValidator(_identifier)]


class FileDate(Settings):
    """Where a file's name holds its date."""

    pattern: str = Field(default="yyyy-MM-dd", description="Of yyyy, yy, MM, dd, HH, mm and ss.")
    regex: re.Pattern[str] | None = None
    group: int = Field(default=1, ge=0)
    start: int | None = Field(default=None, ge=0, description="From 0.")
    end: int | None = Field(default=None, ge=1, description="Just past the date.")
    shift_days: int = Field(default=0, ge=-3660, le=3660)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.start is None) != (self.end is None) or (self.regex and self.end):
            raise ValueError("give either regex and group, or start and end")
        if self.regex and self.group > self.regex.groups:
            raise ValueError(f"the regex has no group {self.group}")
        parts = [part[:2] for part in re.findall("|".join(_DATE_PARTS), self.pattern)]
        if not {"yy", "MM", "dd"} <= set(parts) or len(set(parts)) < len(parts):
            raise ValueError("the pattern needs one year, month and day, as in yyyyMMdd")
        if re.search("%|MMM", self.pattern):
            raise ValueError("the pattern takes digits only: yyyy, yy, MM, dd, HH, mm and ss")
        return self

    @property
    def is_custom(self) -> bool:
        return bool(self.regex or self.end) or self.pattern != FileDate().pattern

    def span(self, name: str) -> tuple[int, int] | None:
        if self.start is not None and self.end:
            return self.start, self.end
        digits = self._spelled(lambda part: rf"\d{{{len(part)}}}", re.escape(self.pattern))
        match = (self.regex or re.compile(f".*({digits})")).search(name)
        return match.span(self.group if self.regex else 1) if match else None

    def parse(self, text: str) -> datetime:
        return datetime.strptime(text, self._spelled(_DATE_PARTS.get, self.pattern))

    def shifted(self, period: datetime) -> date:
        return period.date() + timedelta(days=self.shift_days)

    @staticmethod
    def _spelled(spell: Any, pattern: str) -> str:
        return re.sub("|".join(_DATE_PARTS), lambda match: spell(match[0]), pattern)


class Packing(Settings):
    """What is not given is read from the file's first bytes."""

    file_type: Literal["tar", "zip", "text"] | None = None
    compression: Literal["gzip", "bzip2", "none"] | None = None


class Lookups(Packing):
    pattern: str = Field(default="*-lookup_data.*", description="Names of lookup files.")
    load: list[str] | None = Field(default=None, description="Which lookups. All by default.")


class Input(Packing):
    source: str | None = Field(default=None, repr=False, description="A folder or URL.")
    source_pattern: str = Field(default="*", description="Names of this feed's data files.")
    event_pattern: str = Field(default="hit_data.tsv", description="The hits in an archive.")
    lookups: Lookups = Lookups()
    encoding: str = Field(default="utf-8", description="Other bytes are read as ISO-8859-1.")
    time_zone: str | None = Field(default=None, description="The report suite's.")
    date: FileDate = FileDate()
    manifest: Literal["auto", "required", "optional"] = "auto"
    max_unpacked_gb: float = Field(default=100, gt=0, description="For each file.")

    @field_validator("encoding")
    @classmethod
    def _keeps_separators(cls, encoding: str) -> str:
        try:
            if b"\t\n\\a".decode(encoding, "replace") == "\t\n\\a":
                return encoding
        except LookupError:
            pass
        raise ValueError("use an ASCII-compatible encoding, such as utf-8 or iso-8859-1")

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone and zone not in pytz.all_timezones_set:
            raise ValueError(f"{zone} is not a time zone; use a name such as Europe/Paris")
        return zone


class Schema(Settings):
    columns: str | list[str] | None = Field(
        default=None, description="Separated by tabs or commas. Replaces column_headers.tsv."
    )


class RawCopy(Settings):
    location: str = Field(repr=False, description="A folder or URL.")
    unpack: bool = False


class Outputs(Settings):
    table: Identifier = DEFAULT_TABLE
    display_name: str | None = None
    database: Identifier | None = None
    events: bool = Field(default=True, description="Also map hits into the events table.")
    raw: RawCopy | None = None
    bigquery: BigQuery | None = Field(default=None, description="Also load to BigQuery.")
    redshift: Redshift | None = Field(default=None, description="Also load to Redshift.")

    @property
    def qualified(self) -> tuple[str, ...]:
        return (self.database, self.table) if self.database else (self.table,)


class Feed(Settings):
    name: str = Field(default="default", min_length=1, description="Owns the feed's tables.")
    input: Input = Input()
    schema_: Schema = Field(default=Schema(), alias="schema")
    outputs: Outputs = Outputs()

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """From HOCON or JSON. The name defaults to the file's."""
        path = Path(path)
        return config.parse(cls, {"name": path.stem} | config.read_hocon(path), path)

    def with_outputs(self, **changes: object) -> Self:
        return self.model_copy(update={"outputs": self.outputs.model_copy(update=changes)})

    def into(self, table: str) -> Self:
        """The same feed with another table, given as TABLE or DATABASE.TABLE."""
        database, _, table = table.rpartition(".")
        changes = {"table": table, "database": database or self.outputs.database}
        outputs = config.parse(Outputs, self.outputs.model_dump() | changes, "The table's name")
        return self.model_copy(update={"outputs": outputs})
