"""Pages for people: sessions, forms and templates."""
