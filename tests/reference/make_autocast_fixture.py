"""Records how far autocast's gradient is from float32's, for each model of make_fixtures.py.

Run it as `./dev run-reference python tests/reference/make_autocast_fixture.py`.
"""

import json

import oracle
import texts
from make_fixtures import FIXTURES, SEQUENCE


def main() -> None:
    distances = {}
    for folder in sorted(path.parent for path in FIXTURES.glob("*/config.json")):
        rows = oracle.windows(folder, texts.PROSE, SEQUENCE)
        exact, rounded = (oracle.gradient(folder, rows, autocast) for autocast in (False, True))
        distances[folder.name] = round(oracle.distance(rounded, exact), 6)
    (FIXTURES / "autocast.json").write_text(json.dumps(distances, indent=1) + "\n")


if __name__ == "__main__":
    main()
