"""Sizes past which a request is refused. docs/web.md states them."""

JSON_BYTES = 200_000
UPLOAD_BYTES = 1_000_000
COHORT_BYTES = 5_000_000
# Firefox waits 5 minutes for an answer.
EVALUATION_SECONDS = 240
# Of evaluations, held in memory.
REPORTS = 5
NESTING = 8
ROWS = 300
# Counting repeats.
DOSES = 1_000
# Minutes typed for hours must not pass. A continuous infusion is a series of such doses.
INFUSION_HOURS = 24
INTERVAL_HOURS = 10_000
REGIMENS = 200
NAME_CHARACTERS = 100
LISTED = 200
