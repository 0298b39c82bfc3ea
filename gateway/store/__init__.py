"""What is kept: plans, the audit trail and accounts."""
