"""How each input was read, for `evaljob check`, the manifest and the report."""

from dataclasses import dataclass

from evaljob.config import Truth, dates
from evaljob.errors import counted
from evaljob.inputs.declared import provides
from evaljob.inputs.listing import Dataset, Listing
from evaljob.inputs.sources import SCORE_BESIDE_RANK, JobInput


@dataclass(frozen=True)
class Reading:
    input: str
    files: int
    columns: dict[str, str]  # our name to theirs, or to the SQL of a rating
    relevant: str | None  # which rows are
    where: str | None  # with its dates filled in
    dates: list[str]  # that its path stands for
    unused: list[str]
    split: str | None = None

    def lines(self) -> list[tuple[str, str]]:
        """A label and plain text for each part that has something to say."""
        columns = (ours if ours == theirs else f"{ours} from {theirs}" for ours, theirs in self.columns.items())
        days = self.dates
        parts = {
            "Columns": ", ".join(columns),
            "Relevant": self.relevant,
            "Where": self.where,
            "Split": self.split,
            "Dates": ", ".join(days) if len(days) < 3 else f"{counted(len(days), 'day')}, {days[0]} to {days[-1]}",
            "Unused": ", ".join(self.unused),
        }
        return [(label, text) for label, text in parts.items() if text]


def reading_of(listing: Listing, dataset: Dataset) -> Reading:
    job_input, names = listing.job_input, dict[str, list[str]]()
    for source in dataset.sources:
        for ours, theirs in source.columns.items():
            if ours != SCORE_BESIDE_RANK:
                field = f".{source.fields[ours]}" if ours in source.fields else ""
                names.setdefault(ours.removesuffix(":").split(":", 1)[-1], []).append(theirs + field)
    return Reading(
        job_input.input,
        len(listing.files),
        {ours: " or ".join(dict.fromkeys(theirs)) for ours, theirs in names.items()},
        _relevant(job_input, dataset),
        job_input.where,
        sorted({day for path in job_input.spec.paths for day in dates.days_in(path, job_input.date)}),
        list({name: None for source in dataset.sources for name in source.unused}),
        str(job_input.split) if job_input.split else None,
    )


def _relevant(job_input: JobInput, dataset: Dataset) -> str | None:
    spec, job = job_input.spec, job_input.job
    if not isinstance(spec, Truth) or not provides(job.inputs, "recommendations"):  # errors are measured on every row
        return None
    if not dataset.has("rating"):
        return "every row"
    rule = "rating > 0" if spec.threshold is None else f"rating >= {spec.threshold:.15g}"
    return rule + (f", by the {spec.repeats} of a repeated pair" if spec.repeats else "")
