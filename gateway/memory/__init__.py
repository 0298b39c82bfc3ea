"""One budget for the memory of all work in flight. Work is charged where data enters the process."""

from gateway.memory.budget import Budget, Reservation
from gateway.memory.measure import size_of
from gateway.memory.share import Share, current, keep_only, loan, take, timeout, uncharged

__all__ = ["Budget", "Reservation", "Share", "current", "keep_only", "loan", "size_of", "take", "timeout", "uncharged"]
