"""Tools that work out changes. None of them sends a write."""
