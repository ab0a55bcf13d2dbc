"""Compare a conversion with a reference, layer by layer."""

from ortops.verification.compare import Comparison, Report
from ortops.verification.runs import verify, verify_converted

__all__ = ["Comparison", "Report", "verify", "verify_converted"]
