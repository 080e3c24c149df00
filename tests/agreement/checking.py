"""Check every property of a model, and report all that fail."""

import pytest
from agreement import properties
from agreement.cells import DECISIONS
from agreement.refusals import REFUSALS

import ordsvm

# A model rightly says what it did with repeated and incomplete rows, and that the few rows of some
# groups show no variance. Any other warning is a fault.
ALLOWED_WARNINGS = pytest.mark.filterwarnings(
    "ignore:.* rows repeat an earlier row",
    "ignore:Left out .* rows for a missing value",
    "ignore:The variance of .* is estimated at zero",
    "ignore:Column 'debt' is missing",
)


class Faults:
    """Collects the failures of a test's steps, and raises them together as the block ends."""

    def __enter__(self):
        self._errors = []
        return self

    def __exit__(self, kind, error, traceback):
        if self._errors and error is None:
            raise ExceptionGroup("The model's answers do not agree.", self._errors)

    def attempt(self, step, action, cell, decision="default"):
        """The result of `action(cell)`, or None if it failed or was refused."""
        try:
            return _done_or_refused(step, action, cell)
        except Exception as error:
            error.add_note(f"In the step {step!r}, under the decision {decision!r}.")
            self._errors.append(error)
            return None

    def check_properties(self, cell, turn):
        """`turn` picks the decision under which the slower properties are checked."""
        for name, check in properties.OF_THE_FIT.items():
            self.attempt(name, check, cell)
        configured = {}
        for decision in DECISIONS:
            if deciding := self.attempt(decision, lambda x, d=decision: x.deciding_by(d), cell):
                configured[decision] = deciding
        for place, (decision, deciding) in enumerate(configured.items()):
            checks = dict(properties.OF_EVERY_DECISION)
            if place == turn % len(configured):
                checks |= properties.OF_ONE_DECISION
            for name, check in checks.items():
                self.attempt(name, check, deciding, decision)


def _done_or_refused(step, action, cell):
    listed = [refusal for refusal in REFUSALS if refusal.covers(step, cell)]
    try:
        result = action(cell)
    except ordsvm.InputError as error:
        if any(refusal.words in str(error) for refusal in listed):
            return None
        raise
    is_due = any(not refusal.depends_on_the_search for refusal in listed)
    assert not is_due, "This is listed in REFUSALS, but it was not refused."
    return result
