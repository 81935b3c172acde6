"""What an audit found, and what it checked."""

from elsewise.results.audit.finding import Estimate, Exhibit, Finding, Kind
from elsewise.results.audit.result import Audit, Check, Confusion

__all__ = ["Audit", "Check", "Confusion", "Estimate", "Exhibit", "Finding", "Kind"]
