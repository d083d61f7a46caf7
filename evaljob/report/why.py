"""An explanation as blocks: a section of the report, and all that `evaljob explain` prints."""

from evaljob.errors import InputError, counted
from evaljob.grouping import grouped
from evaljob.report import answer, grids, prose
from evaljob.report.blocks import Bar, Block, Cell, Column, Grid, Line, Lines, Paragraph, Section, shown
from evaljob.report.explanation import explain
from evaljob.report.explanation.records import Explanation, Finding, Part
from evaljob.report.findings import Findings
from evaljob.report.grids import column
from evaljob.report.words import left_out, listed, notes, number, p_value, percent, whole

MOST_PARTS, MOST_SLICES = 12, 40
SEARCHED = {"segment": "user group", "slice": "slice", "item": "item"}


def in_report(findings: Findings, is_page: bool) -> tuple[Lines, Section]:
    """The findings, which belong to the report's opening, and the section. Only the page names users."""
    assert findings.pair is not None
    title = f"Why {' and '.join(findings.pair)} differ"
    try:
        found = explain(findings, *findings.pair)
    except InputError as error:
        return Lines([]), Section(title, [Paragraph(str(error))])
    decimals = findings.standing(found.metric).decimals
    examples = [section._replace(folded="closed") for section in _examples(found, decimals)] if is_page else []
    blocks: list[Block] = [
        _searched(found),
        *_contributions(found, decimals),
        *examples,
        Paragraph(notes(*found.notes), "note"),
    ]
    return _findings(found, decimals), Section(f"{title} on {found.metric}", blocks)


def alone(findings: Findings, found: Explanation) -> list[Block]:
    standing, pair = findings.standing(found.metric), (found.model_a, found.model_b)
    names = ["all", *(findings.slices if found.segments else findings.segments)]
    rows = {name: findings.standings(name, [found.metric])[0] for name in names}
    forest = grids.forest(findings, rows, pair, MOST_SLICES, wide=False)
    mismatches = answer.mismatches(findings)
    return shown(
        [
            *(Paragraph(text, "alert") for text in mismatches),
            Paragraph(answer.compared(findings, standing, *pair)),
            _findings(found, standing.decimals),
            _searched(found),
            *(Paragraph(text) for text in found.notes if text not in mismatches),
            *_contributions(found, standing.decimals),
            Paragraph(prose.activity(findings), "note"),
            Section(
                "Slices" if found.segments else findings.segments_title, [forest or _slices(found, standing.decimals)]
            ),
            *_examples(found, standing.decimals),
        ]
    )


def _searched(found: Explanation) -> Paragraph:
    if not found.searched:
        return Paragraph("")
    searched = listed([counted(count, SEARCHED[kind]) for kind, count in found.searched.items()])
    if found.findings:
        return Paragraph(f"The findings are corrected for searching {searched}.")
    return Paragraph(f"Nothing stands out: in none of {searched} is the difference clearly unlike that in the rest.")


def _findings(found: Explanation, decimals: int) -> Lines:
    lines = [Line("finding", _sentence(found, one, decimals)) for one in found.findings if one.kind != "item"]
    if items := [one for one in found.findings if one.kind == "item"]:
        hits = [f"item {one.name} ({one.value_a:,.0f} against {one.value_b:,.0f})" for one in items]
        text = f"The hits of {found.model_a} and {found.model_b} differ more on some items than on the rest:"
        lines.append(Line("finding", f"{text} {listed(hits, 4)}."))
    return Lines(lines)


def _sentence(found: Explanation, one: Finding, decimals: int) -> str:
    def change(a: float, b: float) -> str:
        return percent((a - b) / b) if b > 0 else number(a - b, decimals, "+")

    def family(finding: Finding) -> str:
        return finding.name.partition("=")[0] if finding.kind == "slice" else finding.kind

    # The search set the earlier findings aside, so a later one's figures leave them out.
    is_first = one is next(finding for finding in found.findings if family(finding) == family(one))
    scores = (
        f"{found.model_a} scores {number(one.value_a, decimals)} against {number(one.value_b, decimals)} "
        f"for {found.model_b} on {found.metric}: {change(one.value_a, one.value_b)}"
    )
    if one.kind == "segment":
        part, total = (number(x, decimals, "+") for x in (one.contribution, found.difference))
        users = "users" if is_first else "remaining users"
        text = f"For the {one.n:,} {users} with {one.name}, {scores}."
        text += f" They contribute {part} to the difference of {total}."
        others = "the other users" if is_first else "the users in none of the groups so far"
    else:
        text, others = f"In {one.name}, {scores}.", "the other slices" if is_first else "the slices not named so far"
    return (
        f"{text} The change there differs ({p_value(one.p, label=True)}) from that for {others}, "
        f"which is {change(one.others_a, one.others_b)}."
    )


def _values(found: Explanation, parts: list[Part], decimals: int) -> list[Column]:
    return [
        column("segment", (part.segment for part in parts), True),
        column("n", (whole(part.n) if part.n else "" for part in parts)),
        column(found.model_a, ("" if part.value_a is None else number(part.value_a, decimals) for part in parts)),
        column(found.model_b, ("" if part.value_b is None else number(part.value_b, decimals) for part in parts)),
    ]


def _slices(found: Explanation, decimals: int) -> Grid:
    """For a pair that was not tested."""
    return Grid(
        _values(found, found.slices[:MOST_SLICES], decimals), left_out(MOST_SLICES, len(found.slices), "slices")
    )


def _contributions(found: Explanation, decimals: int) -> list[Section]:
    sections: list[Section] = []
    for name, parts in grouped(found.segments, lambda part: part.column).items():
        if len(parts) == 1:
            continue
        largest = sorted(parts, key=lambda part: -abs(part.contribution or 0))
        if rest := largest[MOST_PARTS:]:
            n, amount = sum(part.n for part in rest), sum(part.contribution or 0 for part in rest)
            parts = [part for part in parts if part in largest[:MOST_PARTS]]
            parts.append(Part(name, f"({len(rest):,} more)", n, None, None, None, amount))
        parts.append(Part(name, "total", sum(part.n for part in parts), None, None, None, found.difference))
        cells = [Cell(number(part.contribution, decimals, "+")) for part in parts]
        bars = tuple(Bar(part.contribution, 0, part.contribution, "") for part in parts)
        columns = _values(found, parts, decimals)
        columns.insert(1, Column("contribution", cells, bars=bars, shows_zero=True))
        note = "" if sections else "A contribution is the segment's share of the users times its difference."
        sections.append(Section(f"Contributions by {name}", [Grid(columns, note)]))
    return sections


def _examples(found: Explanation, decimals: int) -> list[Section]:
    """Items and users. Where nothing was found, even the extremes would be mere chance."""
    if not found.findings and found.verdict in ("inconclusive", "equivalent"):
        return []
    a, b, items, users = found.model_a, found.model_b, found.items, found.users
    by_item = [
        column("item", (str(item.item_id) for item in items), True),
        column("relevant", (whole(item.relevant) for item in items)),
        column(f"hits: {a}", (f"{item.hits_a:,.0f}" for item in items)),
        column(b, (f"{item.hits_b:,.0f}" for item in items)),
        column(f"shown: {a}", (f"{item.exposure_a:,.0f}" for item in items)),
        column(b, (f"{item.exposure_b:,.0f}" for item in items)),
    ]
    by_user = [
        column("user", (f"{user.user_id}" + (f" in fold {user.fold}" if user.fold else "") for user in users), True),
        column(a, (number(user.value_a, decimals) for user in users)),
        column(b, (number(user.value_b, decimals) for user in users)),
    ]
    among = next((f" with {one.name}" for one in found.findings if one.kind == "segment"), "")
    return [
        Section(
            "Items lost and won",
            [Grid(by_item, "The widest gaps in hits. Unless a finding names it, a gap may be chance.")],
        ),
        Section("Users to look at", [Grid(by_user, f"The widest gaps among users{among}: examples, not evidence.")]),
    ]
