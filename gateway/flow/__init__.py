"""Ask, obey, record: calls, plans, rehearsal, execution and undo."""
