"""upwell beside a bare-aiohttp floor and kopf, in interleaved rounds, each on a fresh real control plane.

    python -m benchmarks.speed [--widgets 2000] [--rounds 5] [--only floor upwell] [--cloudcoil PYTHON] [--docs docs]

Every Widget exists before the operator starts, and needs one owned ConfigMap and a Ready status.
"""

import argparse
import asyncio
import statistics
import sys
from pathlib import Path

from benchmarks.workload import OPERATORS, fresh_bench, upwell_command

EDITS = 100
COMMANDS = {
    "floor": [sys.executable, str(OPERATORS / "floor.py")],
    "upwell": upwell_command(),
    "kopf": [sys.executable, "-m", "kopf", "run", "--standalone", "--quiet", "-A", str(OPERATORS / "with_kopf.py")],
}
COLUMNS = {
    "cpu": ("CPU s", ".2f"),
    "rss": ("Peak RSS MiB", ".0f"),
    "p50": ("Edit to status, p50 ms", ".1f"),
    "writes": ("Writes per object", ".2f"),
    "edit_writes": ("Writes per edit", ".2f"),
    "restart_writes": ("Restart: writes", ".0f"),
    "restart_gets": ("GETs", ".0f"),
    "restart_cpu": ("CPU s", ".2f"),
}
COMPARED = ("cpu", "rss", "p50")

Figures = dict[str, float]


async def measure(command: list[str], widgets: int) -> Figures:
    async with fresh_bench() as bench:
        await bench.populate(widgets)
        before = await bench.requests()
        contender = bench.start(command)
        await bench.until(lambda: not bench.behind)
        await contender.rest()
        settled = await bench.requests()
        figures = {"cpu": contender.cpu, "rss": contender.peak_mib, "writes": (settled - before)["write"] / widgets}

        figures["p50"] = await bench.edit_p50(EDITS, "red")
        await contender.rest()
        await contender.process.stop()
        edited = await bench.requests()
        figures["edit_writes"] = (edited - settled)["write"] / EDITS - 1  # Less the edit itself.

        contender = bench.start(command)
        await contender.rest()
        restart = await bench.requests() - edited
        figures |= {"restart_writes": restart["write"], "restart_gets": restart["get"], "restart_cpu": contender.cpu}
        await bench.check()
        return figures


def table(medians: dict[str, Figures]) -> str:
    rows = [["Operator", *(title for title, _ in COLUMNS.values())], ["---"] * (len(COLUMNS) + 1)]
    rows += [[name, *(format(row[key], form) for key, (_, form) in COLUMNS.items())] for name, row in medians.items()]
    for peer in (name for name in medians if name != "upwell" and "upwell" in medians):
        ratios = (f"{medians['upwell'][key] / medians[peer][key]:.2f}" if key in COMPARED else "" for key in COLUMNS)
        rows.append([f"upwell / {peer}", *ratios])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(medians: dict[str, Figures]) -> str:
    """Return three panels of bars as SVG. A plotting library would be the project's largest dependency."""
    parts = []
    for panel, key in enumerate(COMPARED):
        left, (title, form), longest = 15 + 260 * panel, COLUMNS[key], max(row[key] for row in medians.values())
        parts.append(f'<text x="{left}" y="24" font-weight="bold">{title}</text>')
        for line, (name, row) in enumerate(medians.items()):
            top, width = 38 + 26 * line, round(130 * row[key] / longest)
            colour = "#0b7285" if name == "upwell" else "#adb5bd"
            parts.append(f'<text x="{left}" y="{top + 14}">{name}</text>')
            parts.append(f'<rect x="{left + 64}" y="{top}" width="{width}" height="18" fill="{colour}"/>')
            parts.append(f'<text x="{left + 69 + width}" y="{top + 14}">{row[key]:{form}}</text>')
    size = f'width="790" height="{46 + 26 * len(medians)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def write_docs(folder: Path, medians: dict[str, Figures]) -> None:
    page, mark = folder / "performance.md", "<!-- written by make bench -->\n"
    before, _, after = page.read_text().split(mark)
    page.write_text(f"{before}{mark}\n{table(medians)}\n\n{mark}{after}")
    (folder / "images" / "speed.svg").write_text(chart(medians))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--widgets", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--cloudcoil", metavar="PYTHON", help="also measure cloudcoil, which this Python has installed")
    parser.add_argument("--docs", type=Path, help="the folder whose performance.md and chart are to be rewritten")
    arguments = parser.parse_args()
    if arguments.widgets < EDITS:
        parser.error(f"--widgets must be at least {EDITS}")
    commands = {name: COMMANDS[name] for name in arguments.only}
    if arguments.cloudcoil:
        commands["cloudcoil"] = [arguments.cloudcoil, str(OPERATORS / "with_cloudcoil.py"), "run"]
    rounds: dict[str, list[Figures]] = {name: [] for name in commands}
    for _ in range(arguments.rounds):
        for name, results in rounds.items():
            results.append(asyncio.run(measure(commands[name], arguments.widgets)))
            print(name, {key: round(value, 2) for key, value in results[-1].items()}, file=sys.stderr)
    medians = {
        name: {key: statistics.median(result[key] for result in results) for key in COLUMNS}
        for name, results in rounds.items()
    }
    print(table(medians))
    if arguments.docs:
        write_docs(arguments.docs, medians)


if __name__ == "__main__":
    main()
