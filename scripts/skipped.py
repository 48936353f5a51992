"""Fail if a test was skipped in every run that met it: python3 scripts/skipped.py JUNIT_XML..."""

import sys
from xml.etree import ElementTree

# These samples are other people's and are not in the repository, so a clone cannot be made to have them.
EXCUSE = "the folder of public samples is absent"


def never_ran(reports):
    """The reason given for each test, or whole module, that ran in none of these reports."""
    ran, skipped = set(), {}
    for report in reports:
        for case in ElementTree.parse(report).iter("testcase"):
            module, skip = case.get("classname"), case.find("skipped")
            name = f"{module}::{case.get('name')}" if module else case.get("name")
            if skip is None or skip.get("type") == "pytest.xfail":
                ran.update((name, module))
            else:
                skipped[name] = skip.text or skip.get("message")
    return {name: reason for name, reason in skipped.items() if name not in ran}


def main(reports):
    reasons = never_ran(reports)
    unexcused = [f"{name} never ran: {reason}" for name, reason in reasons.items() if EXCUSE not in reason]
    if excused := len(reasons) - len(unexcused):
        print(f"{excused} tests did not run, since {EXCUSE}.")
    return "\n".join(unexcused) or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
