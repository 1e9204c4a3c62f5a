"""Times every codec and format through each interface at four sizes, with peak memory. Run it on an idle machine.

docs/interfaces.md has the method.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

from interface_calls import INTERFACES, measure, warm_up
from interface_rows import ROWS
from interface_tables import SIZES, Results, Tables, key_of

from o3d_neuralpcc import LossWarning

HELPERS = ("io", "t.io")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    add = parser.add_argument
    add("results", type=Path, help="a JSON file that gets each result as it comes; those it has are not run again")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    add("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    add("--points", nargs="*", type=int, choices=SIZES, default=SIZES, help="with none, only the tables are printed")
    add("--again", action="store_true", help="replace the chosen results")
    add("--every-cell", action="store_true", help="time the slow rows through every interface at every size")
    add("--cpu", action="store_true", help="print CPU time, which a busy machine disturbs less")
    add("--folder", type=Path, default=Path("/dev/shm"), help="for 2 GB of files (default: /dev/shm, in memory)")
    return parser.parse_args()


def due_interfaces(name: str, count: int, results: Results, arguments: argparse.Namespace) -> list[str]:
    is_spared = count > ROWS[name].most_points and not arguments.every_cell
    chosen = [interface for interface in arguments.interfaces if interface == "arrays" or not is_spared]
    return [interface for interface in chosen if arguments.again or key_of(name, interface, count) not in results]


def run_row(name: str, results: Results, arguments: argparse.Namespace, folder: Path) -> None:
    row, start = ROWS[name], time.perf_counter()
    due = {
        count: interfaces
        for count in arguments.points
        if (interfaces := due_interfaces(name, count, results, arguments))
    }
    if not due:
        return
    warm_up(row, folder)
    for count, interfaces in due.items():
        cloud = row.cloud(count)
        for interface in interfaces:
            results[key_of(name, interface, count)] = measure(interface, row, cloud, folder)
            arguments.results.write_text(json.dumps(results, indent=1))
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    warnings.filterwarnings("ignore", category=LossWarning)  # of a file's unused columns, which a legacy cloud lacks
    results: Results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for name in arguments.rows:
            run_row(name, results, arguments, Path(folder))
    tables = Tables(results, arguments.rows, "cpu_seconds" if arguments.cpu else "seconds")
    printed = [tables.of_interface(interface) for interface in arguments.interfaces]
    if helpers := [interface for interface in arguments.interfaces if interface in HELPERS]:
        printed.append(tables.of_helpers(helpers))
    print("\n\n".join(printed))


if __name__ == "__main__":
    main()
