"""Prints the facts of a data set: its size, homophily and splits, and how its tables were read.

python -m experiments.describe --dataset=cora
python -m experiments.describe --edges=edges.csv --nodes=nodes.csv --label_column=topic --json
"""

import json
import sys
from typing import Any

from absl import flags

from experiments import cli, data_flags
from jgcn.common.errors import InputError
from jgcn.common.wording import count
from jgcn.data import notes

_MOST_CLASSES, _MOST_COLUMNS = 50, 30
_BAR_WIDTH = 30


def define(flag_values: flags.FlagValues) -> None:
    data_flags.define(flag_values)
    flags.DEFINE_bool("json", False, "Print one JSON object.", flag_values=flag_values)


def main(flag_values: flags.FlagValues) -> None:
    data_flags.check(flag_values)

    from jgcn import theory
    from jgcn.data import describe

    data = data_flags.load(flag_values, for_training=False)
    notes.log_others(data.notes)
    facts = describe(data)
    try:
        facts["lambda_l"] = float(theory.lambda_l(data.graph))
    except InputError as error:
        print(f"lambda_l is left out. {error}", file=sys.stderr)
        facts["lambda_l"] = None
    print(json.dumps(facts) if flag_values["json"].value else _as_text(facts))


def _as_text(facts: dict[str, Any]) -> str:
    from jgcn.data.schema import Role

    roles = {role.name.lower(): role.value for role in Role}

    def number(name: str, digits: int = 3) -> str:
        return "-" if facts[name] is None else f"{facts[name]:.{digits}f}"

    synthetic = facts["synthetic_features"]
    sizes = [" / ".join(f"{size:,}" for size in split.values()) for split in facts["splits"]]
    more = f" (the first of {len(sizes)})" if len(sizes) > 1 else ""
    rows = {
        "nodes": f"{facts['nodes']:,} ({facts['isolated_nodes']:,} isolated)",
        "edges": f"{facts['edges']:,} (undirected, without repeats or loops)",
        **_types_and_time(facts),
        "components": f"{facts['components']:,} (largest: {facts['largest_component']:,} nodes)",
        "degree": f"mean {number('mean_degree', 1)}, median {facts['median_degree']:g}, "
        f"max {facts['max_degree']:,}",
        "features": f"{facts['features']:,}" + (f" (synthetic: {synthetic})" if synthetic else ""),
        "tasks" if facts["multilabel"] else "classes": f"{facts['classes']:,}",
        "labelled": f"{facts['labelled']:,}",
        "majority share": number("majority_share"),
        "homophily": f"{number('edge_homophily')} (adjusted: {number('adjusted_homophily')})",
        "split": f"{facts['split']}, sized {sizes[0]}{more}" if sizes else "-",
        "lambda_l": number("lambda_l", 6),
    }
    if target := facts["target"]:
        del rows["classes"], rows["majority share"], rows["homophily"]
        rows |= {f"target {name}": f"{value:.6g}" for name, value in list(target.items())[:4]}
        if target["assortativity"] is not None:
            rows["assortativity"] = f"{target['assortativity']:.3f} (of neighbours' ranks)"
    lines = [facts["name"], *(f"  {name:<16}{value}" for name, value in rows.items())]
    for table in facts["schema"]:
        lines += _schema(table, roles)
    lines += _histogram("Nodes by degree", list(facts["degree_distribution"].items()))
    classes = list(zip(facts["class_names"], facts["class_sizes"], strict=False))
    title = f"{facts['predicts'].replace('link', 'pair').capitalize()}s by class"
    if len(classes) > _MOST_CLASSES:
        largest = sorted(classes, key=lambda item: -item[1])[:_MOST_CLASSES]
        lines += _histogram(f"{title} (the {_MOST_CLASSES} largest)", largest)
    elif classes:
        lines += _histogram(title, classes)
    return "\n".join(lines)


def _types_and_time(facts: dict[str, Any]) -> dict[str, str]:
    rows = {}
    for name in ("node_types", "edge_types"):
        if sizes := list(facts[name].items()):
            each = [f"{_printable(own)} {size:,}" for own, size in sizes[:_MOST_COLUMNS]]
            rows[name.replace("_", " ")] = ", ".join(each + ["…"] * (len(sizes) > len(each)))
    if facts["reciprocity"] is not None:
        rows["reciprocity"] = f"{facts['reciprocity']:.3f} (of the edges, those that are returned)"
    for name in ("node_times", "edge_times"):
        if span := facts[name]:
            ends = (end if isinstance(end, str) else f"{end:.15g}" for end in span)
            rows[name.replace("_", " ")] = " to ".join(ends)
    return rows


def _schema(table: dict[str, Any], roles: dict[str, str]) -> list[str]:
    layout = ["a header" if table["has_header"] else "no header"]
    if text := table["text"]:
        delimiter = {" ": "blanks", "\t": "tabs"}.get(text["delimiter"], repr(text["delimiter"]))
        layout = [text["encoding"], f"parted by {delimiter}", *layout]
        if text["skipped_lines"]:
            layout.append(f"{count(text['skipped_lines'], 'line')} skipped")
    columns = table["columns"][:_MOST_COLUMNS]
    names = [_printable(column["name"]) for column in columns]
    lines = [
        "",
        f"{_printable(table['file'])}, as {_printable(table['part'])}: {', '.join(layout)}",
    ]
    for name, column in zip(names, columns, strict=True):
        detail = f": {column['detail']}" if column["detail"] else ""
        lines.append(f"  {name:<{max(14, *map(len, names))}}  {roles[column['role']]}{detail}")
    if more := len(table["columns"]) - len(columns):
        lines.append(f"  and {count(more, 'more column')}, which --json lists")
    return lines


def _printable(name: str) -> str:
    """A name from a file must not be able to send control codes to the terminal."""
    return (name if name.isprintable() else ascii(name))[:40]


def _histogram(title: str, counts: list[tuple[str, int]]) -> list[str]:
    names = [_printable(name) for name, _ in counts]
    width, most = max(14, *map(len, names)), max(1, *(size for _, size in counts))
    rows = (
        f"  {name:<{width}}  {size:>{len(f'{most:,}')},} {'#' * round(_BAR_WIDTH * size / most)}"
        for name, (_, size) in zip(names, counts, strict=True)
    )
    return ["", title, *map(str.rstrip, rows)]


COMMAND = cli.Command("describe", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
