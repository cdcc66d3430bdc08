"""Writes the docs' tables that come from the code. With --check, it only says which pages are out of date.

A table stands between the lines <!-- generated: NAME --> and <!-- end -->.
"""

import dataclasses
import json
import re
import sys
from pathlib import Path

from ortdaq.graph.gradients import registry
from ortdaq.graph.gradients.families import FAMILIES
from ortdaq.graph.losses.names import LOSSES
from ortdaq.graph.optimizers import OPTIMIZERS
from ortdaq.graph.schedules import SCHEDULES
from ortdaq.line.settings import LineSettings
from ortdaq.station.settings import StationSettings, settings_by_path
from ortdaq.wires import limits as wires_limits
from ortdaq.wires.errors import OrtdaqError


def table(head, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [head, ["---"] * len(head), *rows])


def settings(root=StationSettings):
    def default(field):
        return "" if field.is_required() or field.default in (None, (), {}, "") else f"`{json.dumps(field.default)}`"

    described = {path: field for path, field in settings_by_path(root).items() if field.description}
    rows = [(f"`{path}`", default(field), field.description) for path, field in described.items()]
    return table(["Setting", "Default", "Meaning"], rows)


def line_settings():
    return settings(LineSettings)


def described(kinds, shared=()):
    def row(name, kind):
        own = [field for field in dataclasses.fields(kind) if field.name not in shared]
        text = " ".join(kind.__doc__.split()).replace("|", r"\|")
        return f"`{name}`", f"`od.{kind.__name__}`", ", ".join(f"`{field.name}`" for field in own), text

    rows = [row(name, kind) for name, kind in kinds.items() if dataclasses.is_dataclass(kind)]
    return table(["Name", "Class", "Settings", "Definition"], rows)


def losses():
    return described(LOSSES, ["weight"])


def optimizers():
    return described(OPTIMIZERS, ["learning_rate"])


def schedules():
    return described(SCHEDULES, ["manual"])


def operators():
    rows = []
    for family in FAMILIES:
        names = sorted(name for (_, name), module in registry.MODULES.items() if module == family.__name__)
        rows.append((family.__doc__.splitlines()[0], ", ".join(names)))
    return table(["Family", "Operators"], [*rows, ("Their slope is 0", ", ".join(sorted(registry.NO_SLOPE)))])


def limits():
    lines = re.findall(r"^(\w+) = .*?  # (.*)$", Path(wires_limits.__file__).read_text(encoding="utf-8"), re.M)
    assert len(lines) == sum(name.isupper() for name in vars(wires_limits)), "each limit needs a comment"
    return table(
        ["What", "At most"], [(text[0].upper() + text[1:], f"{getattr(wires_limits, name):,}") for name, text in lines]
    )


def errors():
    kinds = sorted(OrtdaqError.__subclasses__(), key=lambda kind: kind.code)
    return table(["Code", "Meaning"], [(kind.code, kind.__doc__) for kind in kinds])


def main():
    stale = []
    for page in Path(__file__).parent.rglob("*.md"):
        text = page.read_text(encoding="utf-8")
        pattern = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
        fresh = re.sub(pattern, lambda found: f"{found[1]}{globals()[found[2]]()}\n{found[3]}", text, flags=re.S)
        if fresh != text:
            stale.append(page.name)
            if "--check" not in sys.argv:
                page.write_text(fresh, encoding="utf-8", newline="\n")
    if stale and "--check" in sys.argv:
        sys.exit(f"Out of date: {', '.join(stale)}. Run: python docs/generate.py")


if __name__ == "__main__":
    main()
