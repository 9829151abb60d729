"""Analysis of experiments and logs.

This module exports the sufficient statistics and their report, and imports no file reader.
`evaluate` and `replay` are in the modules of those names.
"""

from bothworlds.evaluation.arm_statistics import ArmTally
from bothworlds.evaluation.inference.checks import Check
from bothworlds.evaluation.inference.lifts import Lift
from bothworlds.evaluation.inference.report import ArmReport, ArmSummary
from bothworlds.evaluation.inference.verdict import Verdict

__all__ = ["ArmReport", "ArmSummary", "ArmTally", "Check", "Lift", "Verdict"]
