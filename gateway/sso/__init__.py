"""Single sign-on, for people and their agents. It is imported only when an issuer is set."""
