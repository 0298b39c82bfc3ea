"""Single sign-on, for people and their agents. All but `setup` is imported only when an issuer is set."""
